package testbed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/hotbay/hotbay/api"
)

// kernelRack's cards are macvtap devices on a veth of its own. Each has a real
// node, sends real uevents, can be pulled while it is open, and leaves its
// number to the next. Its MAC address is its serial number.
type kernelRack struct {
	veth netlink.Link
	// name starts the name of each bay.
	name string
	// prefix starts each address, and tells this rack's cards from another's.
	prefix   net.HardwareAddr
	bySerial bool
}

// NewKernelRack returns a rack of kernel devices. Call [Enter] first. name must
// be short, and unique in the process. Unless bySerial is set, its class knows
// cards by their port, as if they had no serial number.
func NewKernelRack(name string, bySerial bool) (Rack, error) {
	veth := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name + "-up"}, PeerName: name + "-down"}
	if err := netlink.LinkAdd(veth); err != nil {
		return nil, fmt.Errorf("make a veth: %w", err)
	}
	r := &kernelRack{veth: veth, name: name, prefix: net.HardwareAddr{2, 0, 0, byte(veth.Index >> 8), byte(veth.Index)}, bySerial: bySerial}
	probe, err := r.Plug(0, 0)
	if err == nil {
		_, err = os.Stat(probe.Node) // a container may have a /dev of its own
		err = errors.Join(err, r.Pull(probe))
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *kernelRack) Class() string {
	serial := ""
	if r.bySerial {
		serial = ", serial: address"
	}
	return fmt.Sprintf(`udev: {subsystem: macvtap, attrs: {address: "%s:*"}%s}`, r.prefix, serial)
}

func (r *kernelRack) Plug(bay int, serial byte) (Card, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.ParentIndex = fmt.Sprintf("%s%d", r.name, bay), r.veth.Attrs().Index
	attrs.HardwareAddr = slices.Concat(r.prefix, net.HardwareAddr{serial})
	// The node is named after the index, and all namespaces share /dev.
	attrs.Index = 1e6 + rand.IntN(1e9)
	if err := netlink.LinkAdd(&netlink.Macvtap{Macvlan: netlink.Macvlan{LinkAttrs: attrs, Mode: netlink.MACVLAN_MODE_BRIDGE}}); err != nil {
		return Card{}, fmt.Errorf("make a macvtap device: %w", err)
	}
	card := Card{ID: "card-port-" + attrs.Name, Port: attrs.Name, Node: fmt.Sprintf("/dev/tap%d", attrs.Index)}
	if r.bySerial {
		card.ID = api.CleanID("card-" + attrs.HardwareAddr.String())
	}
	return card, nil
}

func (r *kernelRack) Pull(card Card) error {
	link, err := netlink.LinkByName(card.Port)
	if err != nil {
		return err
	}
	return netlink.LinkDel(link)
}

// Close takes the cards with the veth.
func (r *kernelRack) Close() error { return netlink.LinkDel(r.veth) }
