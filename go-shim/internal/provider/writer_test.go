package provider

import (
	"encoding/json"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"oxide-ccm/go-shim/internal/core"
)

const served, claim = "oxide.computer/Served", "oxide.computer/Claim"

var (
	earlier, now     = metav1.Unix(1_700_000_000, 0), metav1.Unix(1_800_000_000, 0)
	foreignCondition = metav1.Condition{Type: "example.com/Other", Status: "True", LastTransitionTime: earlier}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("-want +got:\n%s", diff.Diff(want, got))
	}
}

func servedService() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{UID: "service-1", ResourceVersion: "42"},
		Status: corev1.ServiceStatus{
			LoadBalancer: corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{{IP: "203.0.113.1"}, {IP: "172.30.0.5"}}},
			Conditions: []metav1.Condition{
				foreignCondition,
				{Type: claim, Status: "True", LastTransitionTime: earlier},
				{Type: served, Status: "True", Message: "Served by node w1", LastTransitionTime: earlier},
			},
		},
	}
}

func patched(t *testing.T, status core.Status) corev1.ServiceStatus {
	t.Helper()
	return patchedService(t, servedService(), core.Publish{Status: status}).Status
}

// patchedService applies the patch with the API server's own code.
func patchedService(t *testing.T, before *corev1.Service, publish core.Publish) corev1.Service {
	t.Helper()
	patch, err := statusPatch(before, &publish, now)
	must(t, err)
	original, err := json.Marshal(before)
	must(t, err)
	merged, err := strategicpatch.StrategicMergePatch(original, patch, corev1.Service{})
	must(t, err)
	var service corev1.Service
	must(t, json.Unmarshal(merged, &service))
	return service
}

func TestStatusPatchNamesTheVersionThatItIsFor(t *testing.T) {
	patch, err := statusPatch(servedService(), &core.Publish{}, now)
	must(t, err)
	var sent corev1.Service
	must(t, json.Unmarshal(patch, &sent))
	wantEqual(t, sent.ObjectMeta, servedService().ObjectMeta)
}

func TestStatusPatchReplacesTheIngress(t *testing.T) {
	status := patched(t, core.Status{Ingress: []core.Ingress{{IP: "203.0.113.2", IPMode: corev1.LoadBalancerIPModeProxy}}})
	wantEqual(t, status.LoadBalancer.Ingress, []corev1.LoadBalancerIngress{{IP: "203.0.113.2", IPMode: new(corev1.LoadBalancerIPModeProxy)}})
}

func TestStatusPatchAddsAFinalizerToThoseThatAreThere(t *testing.T) {
	const ours, theirs = "service.kubernetes.io/load-balancer-cleanup", "example.com/other"
	service := servedService()
	service.Finalizers = []string{theirs}
	wantEqual(t, slices.Sorted(slices.Values(patchedService(t, service, core.Publish{Finalizer: ours}).Finalizers)), []string{theirs, ours})
	wantEqual(t, patchedService(t, service, core.Publish{}).Finalizers, []string{theirs})
}

func TestStatusPatchDropsOnlyTheNamedFinalizers(t *testing.T) {
	const ours, stock, theirs = "oxide.computer/load-balancer-cleanup", "service.kubernetes.io/load-balancer-cleanup", "example.com/other"
	service := servedService()
	service.Finalizers = []string{stock, theirs, ours}
	wantEqual(t, patchedService(t, service, core.Publish{DropFinalizers: []string{ours, stock}}).Finalizers, []string{theirs})
}

func TestAnUnchangedIngressKeepsWhatTheCoreDoesNotSee(t *testing.T) {
	service := servedService()
	service.Status.LoadBalancer.Ingress[0].Ports = []corev1.PortStatus{{Port: 443, Protocol: corev1.ProtocolTCP}}
	got := patchedService(t, service, core.Publish{Status: core.Status{Ingress: core.IngressOf(service)}})
	wantEqual(t, got.Status.LoadBalancer, service.Status.LoadBalancer)
}

func TestAnEmptyStatusClearsOnlyWhatIsOurs(t *testing.T) {
	wantEqual(t, patched(t, core.Status{Ingress: []core.Ingress{}}), corev1.ServiceStatus{Conditions: []metav1.Condition{foreignCondition}})
}

func TestATransitionTimeChangesOnlyWithTheStatus(t *testing.T) {
	for status, since := range map[metav1.ConditionStatus]metav1.Time{"True": earlier, "False": now} {
		got := patched(t, core.Status{Conditions: []core.Condition{{Type: served, Status: status, Reason: "Why", Message: "news"}}})
		wantEqual(t, meta.FindStatusCondition(got.Conditions, served),
			&metav1.Condition{Type: served, Status: status, Reason: "Why", Message: "news", LastTransitionTime: since})
		wantEqual(t, len(got.Conditions), 2)
	}
}
