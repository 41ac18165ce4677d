package operations

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"oxide-ccm/test/testbed/fixture"
)

// behindTLS puts the simulator behind a certificate for 127.0.0.1 from a new private CA.
func behindTLS(env *fixture.Env, expiry time.Time) (host, caFile string) {
	t := env.T
	t.Helper()
	key := fixture.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	caKey := fixture.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	issued := time.Now().Add(-24 * time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "private CA"}, NotBefore: issued, NotAfter: issued.Add(48 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "silo"}, NotBefore: issued, NotAfter: expiry, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	sign := func(certificate *x509.Certificate, key *ecdsa.PrivateKey) []byte {
		return fixture.Must(x509.CreateCertificate(rand.Reader, certificate, ca, key.Public(), caKey))(t)
	}
	caFile = filepath.Join(t.TempDir(), "ca.pem")
	env.OK(os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sign(ca, caKey)}), 0o600))

	server := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(fixture.Must(url.Parse(env.Sim.URL))(t)))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{sign(leaf, key)}, PrivateKey: key}}}
	server.Config.ErrorLog = log.New(t.Output(), "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, caFile
}

// refusingHost holds a port without listening on it, so that no other test can get it.
func refusingHost(env *fixture.Env) string {
	env.T.Helper()
	socket := fixture.Must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))(env.T)
	env.T.Cleanup(func() { _ = syscall.Close(socket) })
	env.OK(syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address := fixture.Must(syscall.Getsockname(socket))(env.T)
	return fmt.Sprintf("https://127.0.0.1:%d", address.(*syscall.SockaddrInet4).Port)
}
