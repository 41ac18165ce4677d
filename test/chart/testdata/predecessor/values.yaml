deployment:
  image: {name: registry.example.com/oxidecomputer/oxide-cloud-controller-manager, tag: ""}
  imagePullPolicy: IfNotPresent
  replicas: 1
