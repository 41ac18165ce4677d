package testbed

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// AnnotationPrefix starts the controller's annotations and conditions.
const AnnotationPrefix = "oxide.computer/"

// splitKey splits the "namespace/name" by which this package refers to a Service.
func splitKey(key string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(key, "/"); ok {
		return namespace, name
	}
	return metav1.NamespaceDefault, key
}

// ServiceOption changes a Service, for NewService or EditService. It may be applied more than once.
type ServiceOption func(*corev1.Service)

// NewService returns a LoadBalancer Service on TCP 443. key is "namespace/name".
func NewService(key string, options ...ServiceOption) *corev1.Service {
	namespace, name := splitKey(key)
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{TCP(443)}},
	}
	apply(service, options)
	return service
}

// Port returns a Service port with a name such as "tcp-443".
func Port(protocol corev1.Protocol, port int32) corev1.ServicePort {
	return corev1.ServicePort{Name: fmt.Sprintf("%s-%d", strings.ToLower(string(protocol)), port), Protocol: protocol, Port: port}
}

// TCP returns a TCP Service port.
func TCP(port int32) corev1.ServicePort { return Port(corev1.ProtocolTCP, port) }

// UDP returns a UDP Service port.
func UDP(port int32) corev1.ServicePort { return Port(corev1.ProtocolUDP, port) }

// Ports replaces the ports.
func Ports(ports ...corev1.ServicePort) ServiceOption {
	return func(service *corev1.Service) { service.Spec.Ports = ports }
}

// Annotation sets an annotation. A key without a slash gets AnnotationPrefix.
func Annotation(key, value string) ServiceOption {
	return func(service *corev1.Service) { metav1.SetMetaDataAnnotation(&service.ObjectMeta, qualify(key), value) }
}

// NoAnnotation removes an annotation. A key without a slash gets AnnotationPrefix.
func NoAnnotation(key string) ServiceOption {
	return func(service *corev1.Service) { delete(service.Annotations, qualify(key)) }
}

func qualify(key string) string {
	if strings.Contains(key, "/") {
		return key
	}
	return AnnotationPrefix + key
}

// Routed asks for an external subnet in place of a floating IP.
func Routed() ServiceOption { return Annotation("address-mode", "routed") }

// Families sets the IP family policy and, if any are given, the families.
func Families(policy corev1.IPFamilyPolicy, families ...corev1.IPFamily) ServiceOption {
	return func(service *corev1.Service) {
		service.Spec.IPFamilyPolicy = &policy
		if len(families) > 0 {
			service.Spec.IPFamilies = families
		}
	}
}

// TrafficPolicy sets externalTrafficPolicy.
func TrafficPolicy(policy corev1.ServiceExternalTrafficPolicy) ServiceOption {
	return func(service *corev1.Service) { service.Spec.ExternalTrafficPolicy = policy }
}

// ServiceType sets the type.
func ServiceType(kind corev1.ServiceType) ServiceOption {
	return func(service *corev1.Service) { service.Spec.Type = kind }
}

// LoadBalancerIP sets spec.loadBalancerIP.
func LoadBalancerIP(ip string) ServiceOption {
	return func(service *corev1.Service) { service.Spec.LoadBalancerIP = ip }
}

// LoadBalancerClass sets spec.loadBalancerClass.
func LoadBalancerClass(class string) ServiceOption {
	return func(service *corev1.Service) { service.Spec.LoadBalancerClass = &class }
}

// SourceRanges sets spec.loadBalancerSourceRanges.
func SourceRanges(cidrs ...string) ServiceOption {
	return func(service *corev1.Service) { service.Spec.LoadBalancerSourceRanges = cidrs }
}

// FloatingIPs returns the floating IPs in a Service's status.
func FloatingIPs(service *corev1.Service) []string {
	return ingressIPs(service, corev1.LoadBalancerIPModeProxy)
}

// HolderIPs returns the holder's internal addresses in a Service's status.
func HolderIPs(service *corev1.Service) []string {
	return ingressIPs(service, corev1.LoadBalancerIPModeVIP)
}

// IsServed reports whether a Service's status has both a floating IP and its holder.
func IsServed(service *corev1.Service) bool {
	return len(FloatingIPs(service)) > 0 && len(HolderIPs(service)) > 0
}

func ingressIPs(service *corev1.Service, mode corev1.LoadBalancerIPMode) []string {
	var ips []string
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if ingress.IPMode != nil && *ingress.IPMode == mode {
			ips = append(ips, ingress.IP)
		}
	}
	return ips
}

// EnsureNamespace creates a namespace unless it exists.
func (c *Cluster) EnsureNamespace(ctx context.Context, name string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := c.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// CreateService creates a Service, and its namespace if need be.
func (c *Cluster) CreateService(ctx context.Context, key string, options ...ServiceOption) (*corev1.Service, error) {
	service := NewService(key, options...)
	if err := c.EnsureNamespace(ctx, service.Namespace); err != nil {
		return nil, err
	}
	return c.Client.CoreV1().Services(service.Namespace).Create(ctx, service, metav1.CreateOptions{})
}

// Service reads a Service.
func (c *Cluster) Service(ctx context.Context, key string) (*corev1.Service, error) {
	namespace, name := splitKey(key)
	service, err := c.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	return withoutManagedFields(service, err)
}

// EditService applies options to a Service's metadata and spec.
func (c *Cluster) EditService(ctx context.Context, key string, options ...ServiceOption) (*corev1.Service, error) {
	namespace, _ := splitKey(key)
	return c.editService(ctx, key, options, c.Client.CoreV1().Services(namespace).Update)
}

// PublishService writes a status as Oxide's own controller would have left it.
func (c *Cluster) PublishService(ctx context.Context, key, floatingIP, holderIP string) (*corev1.Service, error) {
	publish := func(service *corev1.Service) {
		service.Finalizers = []string{"service.kubernetes.io/load-balancer-cleanup"}
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{
			{IP: floatingIP, IPMode: new(corev1.LoadBalancerIPModeProxy)},
			{IP: holderIP, IPMode: new(corev1.LoadBalancerIPModeVIP)},
		}
	}
	namespace, _ := splitKey(key)
	return c.editService(ctx, key, []ServiceOption{publish}, c.Client.CoreV1().Services(namespace).UpdateStatus)
}

func (c *Cluster) editService(
	ctx context.Context, key string, options []ServiceOption,
	update func(context.Context, *corev1.Service, metav1.UpdateOptions) (*corev1.Service, error),
) (service *corev1.Service, err error) {
	err = retry.RetryOnConflict(conflictBackoff, func() error {
		if service, err = c.Service(ctx, key); err != nil {
			return err
		}
		apply(service, options)
		service, err = update(ctx, service, metav1.UpdateOptions{})
		return err
	})
	return service, err
}

// DeleteService asks for a Service's deletion. It lingers while it has a finalizer.
func (c *Cluster) DeleteService(ctx context.Context, key string) error {
	namespace, name := splitKey(key)
	return c.Client.CoreV1().Services(namespace).Delete(ctx, name, metav1.DeleteOptions{})
}

// ForceDeleteService deletes a Service behind the controller's back, by removing its finalizers.
func (c *Cluster) ForceDeleteService(ctx context.Context, key string) error {
	// Deleting first stops a controller from putting its finalizer back.
	err := c.DeleteService(ctx, key)
	if err == nil {
		_, err = c.EditService(ctx, key, func(service *corev1.Service) { service.Finalizers = nil })
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// AwaitService polls until the Service is as wanted.
func (c *Cluster) AwaitService(ctx context.Context, key, what string, wanted func(*corev1.Service) bool) (*corev1.Service, error) {
	return Poll(ctx, "Service "+key+" "+what, func(ctx context.Context) (*corev1.Service, error) { return c.Service(ctx, key) }, wanted)
}

// AwaitServiceGone polls until the Service no longer exists.
func (c *Cluster) AwaitServiceGone(ctx context.Context, key string) error {
	return awaitGone(ctx, "Service", key, c.Service)
}
