package provider

import (
	"net/http"

	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"
)

// maxRequests is well below the 100 that the API server takes on one connection.
const maxRequests = 32

// limitedClients bounds each client's requests in flight. Each one that finds the connection full would otherwise
// open one of its own, and a failover's writes would wait behind them all.
type limitedClients struct {
	cloudprovider.ControllerClientBuilder
}

func (c limitedClients) ClientOrDie(name string) kubernetes.Interface {
	settings, slots := c.ConfigOrDie(name), semaphore.NewWeighted(maxRequests)
	// The lease is checked further in, and so after the wait.
	settings.Wrap(func(next http.RoundTripper) http.RoundTripper { return limitedTransport{next, slots} })
	return kubernetes.NewForConfigOrDie(settings)
}

type limitedTransport struct {
	next  http.RoundTripper
	slots *semaphore.Weighted
}

func (t limitedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.slots.Acquire(request.Context(), 1); err != nil {
		// A RoundTripper must close the body.
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	defer t.slots.Release(1)
	return t.next.RoundTrip(request)
}
