# The agent on every node, with its history in the node's /var/lib/stackpulse. `cargo xtask package`
# builds the image: copy that to your registry, and give its name there as `image`. The namespace
# must admit privileged pods.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stackpulse
spec:
  selector:
    matchLabels: { app: stackpulse }
  template:
    metadata:
      labels: { app: stackpulse }
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: { kubernetes.io/os: linux }
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: stackpulse:0.1.0
          args:
            - agent
            - --all
            - --dir=/var/lib/stackpulse
            - --listen=0.0.0.0:9464
            - --label=host=$(NODE)
            # To push:
            # - --pyroscope=http://pyroscope.pyroscope.svc:4040
            # With credentials, after `kubectl create secret generic stackpulse --from-file=headers`:
            # - --pyroscope=https://pyroscope.example.com
            # - --pyroscope-headers=/etc/stackpulse/headers
          env:
            - name: NODE
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          ports:
            - { name: metrics, containerPort: 9464 }
          readinessProbe:
            httpGet: { path: /healthz, port: metrics }
          resources:
            requests: { cpu: 10m, memory: 128Mi }
            # The agent keeps itself within --max-memory, 1G by default, so raise both together. The
            # rest is for what the kernel holds for it: about 2 MiB for each CPU.
            limits: { memory: 1536Mi }
          securityContext:
            # This also gives it the host's cgroup namespace, which container labels come from.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: history, mountPath: /var/lib/stackpulse }
            - { name: modules, mountPath: /lib/modules, readOnly: true }
            # Only the names of its links are read, which tell each container's pod.
            - { name: pods, mountPath: /var/log/containers, readOnly: true }
            - { name: headers, mountPath: /etc/stackpulse, readOnly: true }
      volumes:
        - name: history
          hostPath: { path: /var/lib/stackpulse, type: DirectoryOrCreate }
        - name: modules
          hostPath: { path: /lib/modules }
        - name: pods
          hostPath: { path: /var/log/containers, type: DirectoryOrCreate }
        - name: headers
          secret: { secretName: stackpulse, optional: true }
