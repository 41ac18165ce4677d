package command

import (
	"context"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// waitingForHealth repeats a request for the API server's /healthz until it succeeds. The framework
// exits after 10 s of failures, and without leader election no wait for the lease comes first.
// Waiting here, not before the framework starts, keeps our own /healthz served.
func waitingForHealth(next http.RoundTripper) http.RoundTripper { return healthWaiter{next} }

type healthWaiter struct{ next http.RoundTripper }

func (w healthWaiter) WrappedRoundTripper() http.RoundTripper { return w.next }

func (w healthWaiter) RoundTrip(request *http.Request) (healthy *http.Response, err error) {
	// A Node or a Service may be named healthz too.
	if !strings.HasSuffix(request.URL.Path, "/healthz") || strings.Contains(request.URL.Path, "/api/v1/") {
		return w.next.RoundTrip(request)
	}
	err = wait.PollUntilContextCancel(request.Context(), 2*time.Second, true, func(context.Context) (bool, error) {
		response, failure := w.next.RoundTrip(request)
		switch {
		case failure != nil:
			klog.ErrorS(failure, "Waiting for the API server")
		case response.StatusCode >= http.StatusInternalServerError:
			klog.ErrorS(nil, "Waiting for the API server", "status", response.Status)
			response.Body.Close()
		default:
			healthy = response
		}
		return healthy != nil, nil
	})
	return healthy, err
}
