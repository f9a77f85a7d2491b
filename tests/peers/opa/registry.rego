# Admits a Deployment only if all its images come from one registry. OPA answers a POST to / with `system.main`.
package system

registry := "registry.example.com/"

faults contains fault if {
	some list in ["initContainers", "containers"]
	some container in input.request.object.spec.template.spec[list]
	not startswith(container.image, registry)
	fault := sprintf("the image %s is not from %s", [container.image, registry])
}

response := {"uid": input.request.uid, "allowed": true} if {
	count(faults) == 0
} else := {"uid": input.request.uid, "allowed": false, "status": {"message": concat("; ", faults)}}

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
