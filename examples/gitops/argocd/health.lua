-- Argo CD's health check for a PolicyJob. It goes in the ConfigMap argocd-cm, under the key
-- resource.customizations.health.policyjob.dev_PolicyJob. Without it, sync waves do not wait for a job.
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
if holds.Complete then
  health = "Healthy"
elseif holds.Stalled then
  health = "Degraded"
elseif holds.Suspended then
  health = "Suspended"
end
return { status = health, message = message }
