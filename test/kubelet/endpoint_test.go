package kubelet

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

// siloHost is known only to the rack's name server, and is the only name in the simulator's certificate.
const siloHost = "silo.oxide.test"

// privateTLS returns options that serve the simulator on the rack's port 443,
// and the file of the CA that signed its certificate.
func privateTLS(t *testing.T) (options simctl.Options, caFile string) {
	chainPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(siloHost, nil, nil)
	require.NoError(t, err)
	chain := fixture.Must(cert.ParseCertsPEM(chainPEM))(t)
	key := fixture.Must(keyutil.ParsePrivateKeyPEM(keyPEM))(t)

	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return simctl.Options{
		Listen:  netlab.Gateway + ":443",
		TLSCert: write("CERTIFICATE", chain[0].Raw),
		TLSKey:  write("PRIVATE KEY", fixture.Must(x509.MarshalPKCS8PrivateKey(key))(t)),
	}, write("CERTIFICATE", chain[1].Raw)
}

// serveDNS answers for siloHost on the rack. A hosts file would leave the image's resolver untried.
func serveDNS(t *testing.T, rack *netlab.Rack) {
	var conn net.PacketConn
	require.NoError(t, rack.Do(func() (err error) {
		conn, err = net.ListenPacket("udp4", netlab.Gateway+":53")
		return err
	}))
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for query := make([]byte, 1500); ; {
			size, client, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			if reply, err := answer(query[:size]); err == nil {
				_, _ = conn.WriteTo(reply, client) // The client asks again.
			}
		}
	}()
}

func answer(query []byte) ([]byte, error) {
	var message dnsmessage.Message
	if err := message.Unpack(query); err != nil {
		return nil, err
	}
	message.Response, message.Authoritative, message.Additionals = true, true, nil
	for _, question := range message.Questions {
		if question.Name.String() != siloHost+"." {
			message.RCode = dnsmessage.RCodeNameError
		} else if question.Type == dnsmessage.TypeA {
			message.Answers = append(message.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: netip.MustParseAddr(netlab.Gateway).As4()},
			})
		}
	}
	return message.Pack()
}
