// Package tcppeer finds out which local user is at the other end of a TCP connection, as
// SO_PEERCRED does for a Unix socket. It asks the kernel through sock_diag(7), which needs no privilege.
package tcppeer

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// socketID is struct inet_diag_sockid. Ports and addresses are in network order.
type socketID struct {
	SourcePort, DestinationPort [2]byte
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      uint64
}

// request has a struct inet_diag_req_v2.
type request struct {
	Header                 unix.NlMsghdr
	Family, Protocol, _, _ uint8
	States                 uint32
	ID                     socketID
}

// reply has a struct inet_diag_msg.
type reply struct {
	Header         unix.NlMsghdr
	_, State, _, _ uint8
	ID             socketID
	_, _, _, UID   uint32
}

const (
	established = 1
	anyCookie   = ^uint64(0)
)

// UID takes the two ends of a connection that the caller has accepted. Nothing is known of a
// peer that is on another host, is in another network namespace, or has closed its end.
func UID(local, remote netip.AddrPort) (uid int, known bool) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	if err := unix.Sendto(fd, requestFor(remote, local), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return 0, false
	}
	data := make([]byte, 1024)
	size, _, err := unix.Recvfrom(fd, data, unix.MSG_DONTWAIT) // the kernel has answered within Sendto
	if err != nil {
		return 0, false
	}
	var found reply
	_, err = binary.Decode(data[:size], binary.NativeEndian, &found)
	// The state matters: a closed socket seems to be root's, and a listener stands in for a socket that is not there.
	if err != nil || found.Header.Type != unix.SOCK_DIAG_BY_FAMILY || found.State != established {
		return 0, false
	}
	return int(found.UID), true
}

// requestFor asks for the one socket that has these ends.
func requestFor(source, destination netip.AddrPort) []byte {
	r := request{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: 1 << established, ID: socketID{Cookie: anyCookie}}
	r.Header = unix.NlMsghdr{Len: uint32(binary.Size(r)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if source.Addr().Unmap().Is4() {
		r.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(r.ID.SourcePort[:], source.Port())
	binary.BigEndian.PutUint16(r.ID.DestinationPort[:], destination.Port())
	copy(r.ID.Source[:], source.Addr().Unmap().AsSlice())
	copy(r.ID.Destination[:], destination.Addr().Unmap().AsSlice())
	data, _ := binary.Append(nil, binary.NativeEndian, r) // its size is fixed
	return data
}
