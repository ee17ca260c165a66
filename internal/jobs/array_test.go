package jobs

import (
	"fmt"
	"strings"
	"testing"
)

func TestArraysAreReadAsSbatchReadsThem(t *testing.T) {
	for text, want := range map[string]string{"7": "[7]", "0-2%2": "[0 1 2]", "3,7,20-31:5": "[3 7 20 25 30]", "1-2:9": "[1]"} {
		array, err := ParseArray(text)
		if err != nil {
			t.Fatal(err)
		}
		var indexes []int
		for n := range array.Size() {
			indexes = append(indexes, array.Index(n))
		}
		if fmt.Sprint(indexes) != want || array.String() != text {
			t.Errorf("%s is %s, with %v", text, array, indexes)
		}
	}
}

func TestMistakesInArraysAndDependenciesAreRefused(t *testing.T) {
	for field, want := range map[string]string{
		`"array":""`: "expected indexes", `"array":"1-"`: "expected indexes", `"array":"-1"`: "expected indexes", `"array":"1-9:0"`: "expected indexes",
		`"array":"1-99999999999"`: "expected indexes", `"array":"5-1"`: "must go up", `"array":"1-5,5"`: "must go up", `"array":200`: "expected a string",
		`"array":"1-5%0"`: "from 1 after the %", `"array":"0-100000"`: "at most 100000 points", `"array":"` + strings.Repeat("1,", 1000) + `1"`: "at most 1000 ranges",
		`"array":"1-2","stdin":true`: "an array cannot", `"service":true,"lease":"1h"`: "a service cannot",
		`"after":[{"job":1,"on":"ok"}]`: "expected success, failure or either", `"after":[` + strings.Repeat(`{"job":1},`, 256) + `{"job":1}]`: "at most 256",
		`"time":"1m","grace":"1m"`: "grace",
	} {
		if _, err := ParseRequest([]byte(`{"command":["true"],` + field + "}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", field, err, want)
		}
	}
}
