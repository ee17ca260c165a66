package api_test

import (
	"fmt"

	"github.com/hotbay/hotbay/api"
)

// A framework folds the data of each capacity update into one view.
func ExampleReport_Apply() {
	var view api.Report
	for _, data := range []string{
		`{"version":1,"epoch":"e","generation":1,"full":true,"devices":[{"id":"a","class":"card","state":"free"}]}`,
		`{"version":1,"epoch":"e","generation":2,"removed":["a"],"devices":[{"id":"b","class":"card","state":"free"}]}`,
		`{"version":1,"epoch":"e","generation":4,"removed":["b"]}`,
	} {
		report, err := api.ParseReport([]byte(data))
		if err == nil {
			view, err = view.Apply(report)
		}
		fmt.Println(view.Devices[0].ID, err)
	}
	// Output:
	// a <nil>
	// b <nil>
	// b capacity reports were missed
}

func ExampleMatch() {
	devices := []api.Device{{ID: "a", Class: "card", State: api.Free}, {ID: "b", Class: "card", State: api.Free}}
	fmt.Println(api.Match(devices, []api.Request{{Class: "card"}, {Class: "card", IDs: []string{"a"}}}))
	// Output: [[b] [a]] <nil>
}

func ExampleParseSpec() {
	spec, err := api.ParseSpec([]byte(`{"version":1, "command":["./train"], "devices":[{"class":"gpu", "where":["memory>=40GiB"]}]}`))
	fmt.Println(spec.Command, spec.Devices[0].Where, err)

	_, err = api.ParseSpec([]byte(`{"version":1, "command":["./train"], "devices":[{"class":"gpu", "count":0}]}`))
	fmt.Println(err)
	// Output:
	// [./train] [memory>=40GiB] <nil>
	// invalid spec: devices[0].count: 0 is less than 1
}
