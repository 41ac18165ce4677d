package command

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/cloud-provider/app/config"
)

func TestBothOfTheFrameworksHealthChecksOutlastAFailure(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	kubeconfig := &rest.Config{Host: server.URL}
	framework := (&config.Config{Kubeconfig: kubeconfig, VersionedClient: kubernetes.NewForConfigOrDie(kubeconfig)}).Complete()
	waitForHealth(framework)

	failOnce := func(client kubernetes.Interface, path string) error {
		calls.Store(0)
		return client.Discovery().RESTClient().Get().AbsPath(path).Do(t.Context()).Error()
	}
	for name, client := range map[string]kubernetes.Interface{"first": kubernetes.NewForConfigOrDie(kubeconfig), "second": framework.VersionedClient} {
		if err := failOnce(client, "/healthz"); err != nil {
			t.Errorf("the %s check: %v", name, err)
		}
	}
	for _, path := range []string{"/api/v1/nodes/healthz", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/healthz"} {
		if failOnce(framework.VersionedClient, path) == nil {
			t.Errorf("%s was repeated", path)
		}
	}
}

func TestALeaderDoesNotWaitForAnUnhealthyServerThatAnswers(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer server.Close()
	framework := (&config.Config{Kubeconfig: &rest.Config{Host: server.URL}}).Complete()
	framework.ComponentConfig.Generic.LeaderElection.LeaderElect = true
	waitForHealth(framework)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := framework.VersionedClient.Discovery().RESTClient().Get().AbsPath("/healthz").Do(ctx).Error(); err != nil {
		t.Error(err)
	}
}
