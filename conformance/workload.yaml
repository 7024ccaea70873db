---
# workload.py fills in the Secret's value, the probe's code, the image and the number of replicas.
apiVersion: v1
kind: Namespace
metadata:
  name: conformance
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Secret
metadata:
  name: canary
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: code
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: reports
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: probe
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: probe
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-root-ca.crt]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [reports]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: probe
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: probe
subjects:
  - kind: ServiceAccount
    name: probe
    namespace: conformance
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: probe
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: probe}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: probe
spec:
  selector:
    matchLabels: {app: probe}
  template:
    metadata:
      labels: {app: probe}
    spec:
      serviceAccountName: probe
      terminationGracePeriodSeconds: 10
      # With a single worker, the pods need the control planes to have somewhere to go.
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
          effect: NoSchedule
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: probe}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: probe
          command: [python3, -m, probes.agent]
          workingDir: /code
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          resources:
            requests: {cpu: 20m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - name: code
              mountPath: /code/probes
      volumes:
        - name: code
          configMap: {name: code}
