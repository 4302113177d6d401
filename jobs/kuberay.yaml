# The main job on Kubernetes: `kubectl apply -f jobs/kuberay.yaml`, with KubeRay 1.6 or later.
# Replace my-bucket, and upload the checkout first:
#   git archive --prefix=danetune/ --output=danetune.zip HEAD
#   aws s3 cp danetune.zip s3://my-bucket/
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: danetune
spec:
  # The pods' disks go with the cluster, so the run is written to S3. A retry goes on with it,
  # so give each new job a new --out.
  entrypoint: python jobs/tune_all.py --out s3://my-bucket/runs/first --resume
  # The default mode passes runtimeEnvYAML through bash, which would empty the variable in it.
  submissionMode: HTTPMode
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  runtimeEnvYAML: |
    working_dir: s3://my-bucket/danetune.zip
    pip:
      packages:
        - -r ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/constraints.txt
    config:
      setup_timeout_seconds: 1800
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          # Create this account first, and let it read and write the bucket.
          serviceAccountName: danetune
          containers:
            - name: head
              image: rayproject/ray:2.61.0-py311
              resources:
                limits: {cpu: 4, memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        # danetune learns what a worker holds from the first one, so keep one up.
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: danetune
            containers:
              - name: worker
                image: rayproject/ray:2.61.0-py311-gpu
                resources:
                  limits: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 2}
