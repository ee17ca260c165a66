package udev_test

import (
	"fmt"

	"github.com/hotbay/hotbay/devicemgr/udev"
)

func ExampleClass_Check() {
	ftdi := udev.Class{Name: "card", Subsystem: "tty", Attrs: map[string]string{"idVendor": "0403"}}
	fmt.Println(ftdi.Check())
	ftdi.Kernel = "ttyUSB[0-9"
	fmt.Println(ftdi.Check())
	// Output:
	// <nil>
	// kernel "ttyUSB[0-9": syntax error in pattern
}
