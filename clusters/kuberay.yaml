# One experiment on Kubernetes, with KubeRay 1.5.1 or later. Build and push the image (see
# Dockerfile), edit the lines marked EDIT, then:
#   kubectl create secret generic raysearch-storage --from-env-file=FILE_OF_AWS_VARIABLES
#   kubectl apply -f clusters/kuberay.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raysearch
spec:
  # EDIT: any raysearch command. The run must be in a bucket, or on a volume that every pod mounts.
  entrypoint: >-
    python experiments/submit.py fit example:concrete --target compressive_strength
    --out s3://BUCKET/raysearch/concrete
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  # KubeRay's default submitter pod has no securityContext and no pull secrets.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      # EDIT: every pod's pull secrets, such as [{name: registry-login}] for a private registry.
      imagePullSecrets: &pull-secrets []
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ray-job-submitter
          image: &image registry.example.com/raysearch:0.1.0  # EDIT
          securityContext: &container-security
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 500m, memory: 200Mi}
            limits: {cpu: "1", memory: 1Gi}
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      securityContext: *container-security
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}  # the driver has the head to itself
      template:
        spec:
          imagePullSecrets: *pull-secrets
          securityContext: *pod-security
          containers:
            - &container
              name: ray
              image: *image
              envFrom:
                - secretRef: {name: raysearch-storage}
              securityContext: *container-security
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 0
        maxReplicas: 8  # EDIT
        rayStartParams: {}
        template:
          spec:
            imagePullSecrets: *pull-secrets
            securityContext: *pod-security
            containers:
              - <<: *container
                resources:  # EDIT
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
