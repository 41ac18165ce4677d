package provider

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"oxide-ccm/go-shim/internal/core"
)

// Snapshot fills the core's view once, for a subcommand.
func Snapshot(ctx context.Context, c *core.Core, client kubernetes.Interface) core.ClusterState {
	permissions, err := c.Permissions(ctx)
	if err != nil {
		return core.ClusterFailed(err, nil)
	}
	denied, err := refused(ctx, client, permissions)
	if err == nil {
		err = readAll(ctx, c, client, !slices.ContainsFunc(denied, isForEndpoints))
	}
	if err != nil {
		return core.ClusterFailed(err, denied)
	}
	return core.ClusterRead(denied)
}

func readAll(ctx context.Context, c *core.Core, client kubernetes.Interface, withEndpoints bool) error {
	lists := []pager.ListPageFunc{pages(client.CoreV1().Nodes().List), pages(client.CoreV1().Services("").List)}
	if withEndpoints {
		lists = append(lists, pages(client.DiscoveryV1().EndpointSlices("").List))
	}
	for _, list := range lists {
		observe := func(object runtime.Object) error { return c.Observe(ctx, core.Seen(object)) }
		if err := pager.New(list).EachListItem(ctx, metav1.ListOptions{}, observe); err != nil {
			return err
		}
	}
	uid, err := clusterUID(ctx, client)
	if err != nil {
		return err
	}
	return c.Synced(ctx, uid, withEndpoints)
}

func pages[L runtime.Object](list func(context.Context, metav1.ListOptions) (L, error)) pager.ListPageFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}
}
