package tcppeer

import (
	"net"
	"net/netip"
	"os"
	"testing"
)

func addressOf(a net.Addr) netip.AddrPort { return a.(*net.TCPAddr).AddrPort() }

func TestOnlyAnOpenEndHasAUser(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Log("this host has no such loopback:", err)
			continue
		}
		defer listener.Close()
		client, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		local, remote := addressOf(listener.Addr()), addressOf(client.LocalAddr())
		if uid, known := UID(local, remote); !known || uid != os.Geteuid() {
			t.Errorf("%s: got %d, %t", address, uid, known)
		}
		if uid, known := UID(netip.AddrPortFrom(local.Addr(), 1), local); known {
			t.Errorf("%s: a listener is taken for a peer, of uid %d", address, uid)
		}
		client.Close()
		if uid, known := UID(local, remote); known {
			t.Errorf("%s: a closed end has uid %d", address, uid)
		}
	}
}
