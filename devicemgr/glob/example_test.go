package glob_test

import (
	"context"
	"fmt"

	"github.com/hotbay/hotbay/devicemgr/glob"
)

func ExamplePattern_Scan() {
	findings, err := glob.Pattern("/dev/nul?").Scan(context.Background())
	fmt.Println(findings.Devices[0].ID, findings.Devices[0].Nodes[0].Path, err)
	// Output: null /dev/null <nil>
}
