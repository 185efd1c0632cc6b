-- Argo CD's health check for a PolicyJob or a PolicySchedule. It goes in the ConfigMap argocd-cm, under the keys
-- resource.customizations.health.policyjob.dev_PolicyJob and ..._PolicySchedule. Without it, sync waves do not wait for a job.
local status = obj.status
if status == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "The controller has not seen this generation yet" }
end

local holds, message = {}, ""
for _, condition in ipairs(status.conditions or {}) do
  holds[condition.type] = condition.status == "True"
  if condition.type == "Ready" then
    message = condition.message
  end
end

local health = "Progressing"
if holds.Stalled then
  health = "Degraded"
elseif holds.Suspended then
  health = "Suspended"
elseif holds.Ready then
  health = "Healthy"
end
return { status = health, message = message }
