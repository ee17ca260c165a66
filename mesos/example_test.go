package mesos_test

import (
	"fmt"
	"strings"

	"github.com/hotbay/hotbay/mesos"
)

func ExampleRecordReader() {
	records := mesos.NewRecordReader(strings.NewReader("20\n{\"type\":\"HEARTBEAT\"}"), mesos.MaxFrameSize)
	record, err := records.Next()
	fmt.Println(string(record), err)
	// Output: {"type":"HEARTBEAT"} <nil>
}

func ExampleTotal() {
	resources := []mesos.Resource{mesos.ScalarResource("cpus", 0.1), mesos.ScalarResource("mem", 32), mesos.ScalarResource("cpus", 0.2)}
	fmt.Println(mesos.Total(resources, "cpus"))
	// Output: 0.3
}
