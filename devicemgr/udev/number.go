package udev

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
)

// These attributes are hexadecimal numbers. sysfs writes USB's bare and PCI's
// after 0x, and people copy them from lsusb, lspci and data sheets.
var (
	usbIDs     = []string{"idVendor", "idProduct"}
	usbNumbers = slices.Concat(usbIDs, []string{
		"bcdDevice", "bDeviceClass", "bDeviceSubClass", "bDeviceProtocol",
		"bInterfaceClass", "bInterfaceSubClass", "bInterfaceProtocol", "bInterfaceNumber",
	})
	pciNumbers = []string{"vendor", "device", "subsystem_vendor", "subsystem_device", "class", "revision"}
)

// attrMatches is udev's comparison, and also takes a number in any spelling. On
// other buses than PCI, an attribute such as vendor is text.
func attrMatches(name, pattern, value string) bool {
	digits, prefixed := strings.CutPrefix(value, "0x")
	if !slices.Contains(usbNumbers, name) && (!prefixed || !slices.Contains(pciNumbers, name)) {
		ok, _ := uevent.Match(pattern, value)
		return ok
	}
	have, notNumber := strconv.ParseUint(digits, 16, 64)
	for alternative := range strings.SplitSeq(strings.ToLower(pattern), "|") {
		alternative = strings.TrimSpace(alternative)
		bare := strings.TrimPrefix(alternative, "0x")
		asWritten, _ := uevent.Match(alternative, value)
		asDigits, _ := uevent.Match(bare, digits)
		want, err := strconv.ParseUint(bare, 16, 64)
		if asWritten || asDigits || err == nil && notNumber == nil && want == have {
			return true
		}
	}
	return false
}

// checkNumber refuses a rule that would silently match nothing, or something else.
// A bare 403 may have lost its zero, or be what a YAML tool has made of octal 0623.
func checkNumber(name, pattern string) error {
	if i := slices.IndexFunc(usbNumbers, func(known string) bool { return strings.EqualFold(known, name) }); i >= 0 && usbNumbers[i] != name {
		return fmt.Errorf("did you mean %s?", usbNumbers[i])
	} else if !slices.Contains(usbIDs, name) {
		return nil
	}
	for alternative := range strings.SplitSeq(strings.ToLower(pattern), "|") {
		digits, prefixed := strings.CutPrefix(strings.TrimSpace(alternative), "0x")
		if _, err := strconv.ParseUint(digits, 16, 16); !strings.ContainsAny(digits, "*?[") && (err != nil || !prefixed && len(digits) != 4) {
			return fmt.Errorf("%.40q is not four hexadecimal digits as lsusb shows them, such as 0403", alternative)
		}
	}
	return nil
}
