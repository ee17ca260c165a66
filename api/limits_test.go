package api_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
)

// numbered joins n items, in each of which # stands for its number.
func numbered(n int, item, separator string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, separator)
}

// allocated is in MiB, and includes what has been freed again.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) >> 20
}

func TestTheLargestInventoryIsRead(t *testing.T) {
	for _, output := range []string{
		"card:{" + numbered(api.MaxDevices, "c#", ",") + "}",
		`{"version":1,"devices":[` + numbered(api.MaxDevices, `{"id":"c#","class":"card","nodes":["/dev/c#"],"attributes":{"serial":"#"}}`, ",") + "]}",
	} {
		if inv, err := api.ParseInventory([]byte(output), api.Inventory{}); err != nil || len(inv.Devices) != api.MaxDevices {
			t.Errorf("%.40s: got %d devices, %v", output, len(inv.Devices), err)
		}
	}
}

func TestInputPastALimitIsRefusedInBoundedMemory(t *testing.T) {
	const flood = 8 << 20
	inventory, spec, message := asJSON(parseInventory), asJSON(api.ParseSpec), asJSON(api.ParseMessage)
	for _, c := range []struct {
		parse      func(string) (string, error)
		text, want string
	}{
		{inventory, "card:{" + strings.Repeat("a,", flood/2) + "a}", "card: too many devices: the limit is 10000"},
		{inventory, numbered(500, "c#:{"+numbered(1000, "d#", ",")+"}", ";"), "too many devices"},
		{inventory, `{"version":1,"devices":[` + numbered(api.MaxDevices+1, `{"id":"c#","class":"c"}`, ",") + "]}", "too many devices: 10001, and the limit is 10000"},
		{inventory, `{"version":1,"devices":[` + strings.Repeat("{},", flood/3) + "{}]}", "devices: too many entries: the limit is 100000"},
		{inventory, `{"version":1,"env":{` + numbered(100_001, `"v#":""`, ",") + "}}", "env: too many entries"},
		{inventory, `{"version":1,"attributes":{` + numbered(1001, `"a#":""`, ",") + "}}", "the limit is 1000 of each"},
		{inventory, `{"version":1,"env":{"=` + strings.Repeat("x", 1<<20) + `":""}}`, `env: "=xxx`},
		{inventory, `{"version":1,"devices":` + strings.Repeat("[", flood), "exceeded max depth"},
		{inventory, numbered(1001, "a#:x", ";"), "too many entries: the limit is 1000"},
		{inventory, "ports:[" + strings.Repeat("1-2,", flood/4) + "1-2]", "too many ranges: the limit is 10000"},
		{inventory, "watts:1e308", "the limit is 1e+15"},
		{spec, `{"version":1}` + strings.Repeat(" ", api.MaxSpecSize), "the limit is 262144"},
		{spec, `{"version":1,"devices":[{"class":"c","count":10001}]}`, "count: 10001 asked for, and the limit is 10000"},
		{spec, `{"version":1,"devices":[{"class":"c","where":[` + numbered(65, `"a=#"`, ",") + `]}]}`, "where: 65 given, and the limit is 64"},
		{spec, `{"version":1,"devices":[{"class":"c","prefer":[` + numbered(9, `"a=#"`, ",") + `]}]}`, "prefer: 9 given, and the limit is 8"},
		{spec, `{"version":1,"devices":[` + numbered(257, `{"class":"c"}`, ",") + `]}`, "257 requests, and the limit is 256"},
		{message, api.ResyncMessage + strings.Repeat(" ", flood), "the limit is 262144"},
	} {
		var err error
		if mebibytes := allocated(func() { _, err = c.parse(c.text) }); mebibytes > 200 {
			t.Errorf("%.60s: it took %d MiB", c.text, mebibytes)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 1100 {
			t.Errorf("%.60s: got %.200v, want %q", c.text, err, c.want)
		}
	}
}

func TestTheLargestHostIsReportedAndMatchedInBoundedMemory(t *testing.T) {
	report := api.Report{Version: api.Version, Full: true}
	for i := range api.MaxDevices {
		report.Devices = append(report.Devices, gpu(fmt.Sprintf("g%05d", i), "40GiB", i%2, fmt.Sprint(i/2)))
	}
	data, _ := json.Marshal(report)
	report, err := api.ParseReport(data)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{"gpu": "[[g00000]]", "gpu:2": "[[g00000 g00001]]", "gpu,prefer:id=g09999": "[[g09999]]"} {
		var ids [][]string
		mebibytes := allocated(func() { ids, err = api.Match(report.Devices, []api.Request{request(t, text)}) })
		if fmt.Sprint(ids) != want || mebibytes > 100 {
			t.Errorf("%s: got %v and %v, with %d MiB", text, ids, err, mebibytes)
		}
	}
}
