package provider

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/controller-manager/pkg/clientbuilder"
)

// unansweredServer holds each request until its caller gives up.
type unansweredServer struct{ requests atomic.Int32 }

func (s *unansweredServer) RoundTrip(request *http.Request) (*http.Response, error) {
	s.requests.Add(1)
	<-request.Context().Done()
	return nil, request.Context().Err()
}

func TestAStockControllersRequestsWaitForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server unansweredServer
		settings := &rest.Config{Host: "http://127.0.0.1", Transport: &server, QPS: -1}
		nodes := limitedClients{clientbuilder.SimpleControllerClientBuilder{ClientConfig: settings}}.ClientOrDie("routes").CoreV1().Nodes()
		get := func(ctx context.Context) { _, _ = nodes.Get(ctx, "w1", metav1.GetOptions{}) }
		expectSent := func(wanted int32) {
			synctest.Wait()
			if sent := server.requests.Load(); sent != wanted {
				t.Fatalf("%d requests were sent, want %d", sent, wanted)
			}
		}

		first, giveUp := context.WithCancel(t.Context())
		go get(first)
		expectSent(1)
		for range 3 * maxRequests {
			go get(t.Context())
		}
		expectSent(maxRequests)

		giveUp()
		expectSent(maxRequests + 1)
	})
}
