package core

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCommandsEncodeToTheGoldenFile(t *testing.T) {
	lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("cp1_a"), RenewTime: new(metav1.MicroTime(created)), LeaseDurationSeconds: new(int32(15)),
	}}
	encoded, err := json.Marshal([]Command{
		StatusCommand(LeaseRead(lease, created.Add(2*time.Second))),
		StatusCommand(LeaseMissing("kube-system/ccm")),
		StatusCommand(LeaseUnreadable(errors.New("forbidden"))),
		StatusCommand(LeaseOff()),
		SelftestCommand(SelftestFlags{Instances: "w1,w2", Pool: "public", SubnetPool: "routed", Yes: true}),
		CleanupCommand(CleanupFlags{ClusterID: "east", Only: "rules", IncludeRunning: true, Yes: true}),
		InterruptCommand(),
	})
	must(t, err)
	var got any
	must(t, json.Unmarshal(encoded, &got))
	wantEqual(t, got, golden[any](t, "requests-commands"))
}
