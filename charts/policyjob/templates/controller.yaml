{{- $container := dict "name" "shuffle" "resources" .Values.shuffle.resources }}
{{- $shuffle := include "policyjob.placement" (list . .Values.shuffle) | fromYaml | merge (dict "containers" (list $container)) }}
{{- $shuffleLabels := include "policyjob.labels" (list . .Values.shuffle.podLabels) | fromJson }}
{{- $shuffleMetadata := dict "labels" $shuffleLabels "annotations" (.Values.shuffle.podAnnotations | default dict) }}
{{- $controllerLabels := merge (include "policyjob.selector" . | fromYaml) (.Values.controller.podLabels | default dict) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "policyjob.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "policyjob.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ include "policyjob.labels" (list . $controllerLabels) }}
      {{- with .Values.controller.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "policyjob.name" . }}
      {{- with include "policyjob.placement" (list . .Values.controller) }}
      {{- . | trim | nindent 6 }}
      {{- end }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "policyjob.selector" . | nindent 14 }}
      containers:
        - name: controller
          image: {{ include "policyjob.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --name={{ include "policyjob.name" . }}
            - --image={{ include "policyjob.image" . }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - --shuffle-size={{ include "policyjob.size" .Values.shuffle.size }}
            - --shuffle-job-size={{ include "policyjob.size" .Values.shuffle.jobSize }}
            {{- with .Values.shuffle.namespaceSize }}
            - --shuffle-namespace-size={{ include "policyjob.size" . }}
            {{- end }}
            - {{ printf "--shuffle-template=%s" (dict "metadata" $shuffleMetadata "spec" $shuffle | toJson) | quote }}
            {{- range .Values.watchNamespaces | uniq }}
            - --watch={{ . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- with .Values.controller.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: workers, containerPort: 7070}
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "policyjob.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "policyjob.selector" . | nindent 4 }}
  ports:
    - {name: workers, port: 7070, targetPort: workers}
    - {name: http, port: 8080, targetPort: http}
---
# Workers dial the shuffle pods by their addresses, which a service mesh allows only for the pods of a headless Service.
apiVersion: v1
kind: Service
metadata:
  {{- include "policyjob.clusterMetadata" (list . "-shuffle") | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  clusterIP: None
  selector:
    policyjob.dev/shuffle: {{ include "policyjob.name" . }}
  ports:
    - {name: tls-flight, port: 7071, targetPort: flight}
