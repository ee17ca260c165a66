package taskinfo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/mesos"
)

func TestHealthCheckSchedule(t *testing.T) {
	brisk := mesos.HealthCheck{DelaySeconds: new(0.0), IntervalSeconds: new(1.0), GracePeriodSeconds: new(2.5)}
	for name, c := range map[string]struct {
		check mesos.HealthCheck
		// results has one letter for each probe: passes, fails or hangs.
		results, want string
	}{
		"Mesos' defaults":               {mesos.HealthCheck{}, "ppfff", "15s healthy, 35s sick, 55s killed"},
		"a hung probe times out":        {mesos.HealthCheck{}, "hhh", "35s sick, 1m35s killed"},
		"early failures are forgiven":   {brisk, "ffffff", "3s sick, 5s killed"},
		"but not after a success":       {brisk, "pfff", "0s healthy, 1s sick, 3s killed"},
		"a success resets the count":    {brisk, "pffpffp", "0s healthy, 1s sick, 3s healthy, 4s sick, 6s healthy"},
		"being stopped is not sickness": {brisk, "p", "0s healthy"},
	} {
		bubble.Test(t, func(t *testing.T) {
			schedule, err := readSchedule(c.check)
			if err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var got []string
			began, results := time.Now(), strings.NewReader(c.results)
			note := func(what string) { got = append(got, fmt.Sprint(time.Since(began), " ", what)) }
			err = schedule.Run(ctx, func(ctx context.Context) error {
				switch result, err := results.ReadByte(); {
				case err != nil:
					cancel()
				case result == 'p':
					return nil
				case result == 'h':
					<-ctx.Done()
				}
				return errors.New("failed")
			}, func(err error) { note(map[bool]string{true: "healthy", false: "sick"}[err == nil]) })
			if err != nil {
				note("killed")
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		})
	}
}

func TestHTTPProbe(t *testing.T) {
	server := httptest.NewTLSServer(http.RedirectHandler("https://127.0.0.1:1/not-followed", http.StatusFound))
	defer server.Close()
	address, _ := server.Listener.Addr().(*net.TCPAddr)
	for healthy, statuses := range map[bool][]int{true: nil, false: {http.StatusOK}} {
		probe, err := readHTTPProbe(&mesos.HTTPCheckInfo{Scheme: "https", Port: uint32(address.Port), Statuses: statuses})
		if err != nil {
			t.Fatal(err)
		}
		if err := probe(t.Context()); (err == nil) != healthy {
			t.Errorf("with statuses %v: got %v", statuses, err)
		}
	}
}
