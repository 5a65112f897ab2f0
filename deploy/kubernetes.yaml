# One launcher in each of four pods. It needs the image of deploy/Dockerfile, and a ReadWriteMany
# claim named tensorlite-work that holds train.csv and gets the model.
#
#   openssl rand -hex 16 | tr -d '\n' |
#     kubectl create secret generic tensorlite --from-file=token=/dev/stdin
#   kubectl apply -f deploy/kubernetes.yaml
#   kubectl logs -f -l job-name=tensorlite,batch.kubernetes.io/job-completion-index=0
#
# For parameter servers, set SERVERS_PER_POD to "1".

# Gives pod N the name tensorlite-N.tensorlite.
apiVersion: v1
kind: Service
metadata:
  name: tensorlite
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: tensorlite
---
# The workers' Gloo ports cannot check the token, so only the job's own pods may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tensorlite
spec:
  podSelector:
    matchLabels: {job-name: tensorlite}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {job-name: tensorlite}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tensorlite
spec:
  completionMode: Indexed
  completions: 4 # Keep these two and NODES equal.
  parallelism: 4
  # The launchers restart a lost process. A lost pod fails all four, whose successors resume.
  backoffLimit: 12
  template:
    spec:
      subdomain: tensorlite
      restartPolicy: Never
      terminationGracePeriodSeconds: 45 # More than the launcher's --grace, for a last checkpoint.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
      containers:
        - name: node
          image: tensorlite
          imagePullPolicy: IfNotPresent
          env:
            - name: NODES
              value: "4"
            - name: SERVERS_PER_POD
              value: "0"
            - name: TENSORLITE_TOKEN
              valueFrom:
                secretKeyRef: {name: tensorlite, key: token}
          args:
            - launch
            - --nodes=$(NODES)
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --chief=tensorlite-0.tensorlite
            - --workers=1
            - --ps=$(SERVERS_PER_POD)
            - --max-restarts=3
            - --
            - tensorlite
            - train
            - train.csv
            - --target=price
            - --epochs=20
            - --model-dir=model
            - --checkpoint-every=500
            - --resume
          resources:
            limits: {cpu: "4", memory: 4Gi}
          volumeMounts:
            - {name: work, mountPath: /work}
      volumes:
        - name: work
          persistentVolumeClaim:
            claimName: tensorlite-work
