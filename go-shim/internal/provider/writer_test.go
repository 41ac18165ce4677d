package provider

import (
	"encoding/json"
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

// patched applies the patch with the API server's own code.
func patched(t *testing.T, status core.Status) corev1.ServiceStatus {
	t.Helper()
	patch, err := statusPatch(servedService(), status, "", now)
	must(t, err)
	original, err := json.Marshal(servedService())
	must(t, err)
	merged, err := strategicpatch.StrategicMergePatch(original, patch, corev1.Service{})
	must(t, err)
	var service corev1.Service
	must(t, json.Unmarshal(merged, &service))
	return service.Status
}

func TestStatusPatchNamesTheVersionThatItIsFor(t *testing.T) {
	patch, err := statusPatch(servedService(), core.Status{}, "", now)
	must(t, err)
	var sent corev1.Service
	must(t, json.Unmarshal(patch, &sent))
	wantEqual(t, sent.ObjectMeta, servedService().ObjectMeta)
}

func TestStatusPatchReplacesTheIngress(t *testing.T) {
	status := patched(t, core.Status{Ingress: []core.Ingress{{IP: "203.0.113.2", IPMode: corev1.LoadBalancerIPModeProxy}}})
	wantEqual(t, status.LoadBalancer.Ingress, []corev1.LoadBalancerIngress{{IP: "203.0.113.2", IPMode: new(corev1.LoadBalancerIPModeProxy)}})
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
