package account_test

import (
	"context"
	"fmt"

	"github.com/hotbay/hotbay/executor/account"
)

func ExampleLookup() {
	root, err := account.Lookup(context.Background(), "0")
	fmt.Println(root.Name, root.UID, err)
	// Output: root 0 <nil>
}
