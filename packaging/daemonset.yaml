# An example that has not been tested in a cluster. Build an image with the .deb in it, and create
# the secret from a file of `Name: value` lines:
#   kubectl create secret generic stackpulse --from-file=headers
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
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: example.com/stackpulse:0.1.0
          command:
            - stackpulse-user
            - agent
            - --all
            - --dir=/var/lib/stackpulse
            - --listen=0.0.0.0:9464
            - --label=host=$(NODE)
            - --pyroscope=http://pyroscope.pyroscope.svc:4040
            - --pyroscope-headers=/etc/stackpulse/headers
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
          securityContext:
            # This also gives it the host's cgroup namespace, which container labels come from.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: history, mountPath: /var/lib/stackpulse }
            - { name: modules, mountPath: /lib/modules, readOnly: true }
            - { name: headers, mountPath: /etc/stackpulse, readOnly: true }
      volumes:
        - name: history
          hostPath: { path: /var/lib/stackpulse, type: DirectoryOrCreate }
        - name: modules
          hostPath: { path: /lib/modules }
        - name: headers
          secret: { secretName: stackpulse }
