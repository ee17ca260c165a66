package e2e

import (
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// startZooKeeper returns the address of a server, which may not be up yet.
func startZooKeeper(t *testing.T) string {
	t.Helper()
	if _, err := exec.LookPath("java"); err != nil || !exists(zooKeeperJar) {
		t.Skip("needs Debian's zookeeper")
	}
	dir, port := t.TempDir(), freePort(t)
	config := fmt.Sprintf("dataDir=%s\nclientPortAddress=127.0.0.1\nclientPort=%s\ntickTime=500\nadmin.enableServer=false\n", dir, port)
	must(t, os.WriteFile(filepath.Join(dir, "zoo.cfg"), []byte(config), 0o644))
	server := exec.Command("java", "-XX:-UsePerfData", "-cp", zooKeeperJar, "org.apache.zookeeper.server.ZooKeeperServerMain", filepath.Join(dir, "zoo.cfg"))
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	return "127.0.0.1:" + port
}

func TestTheLeaderIsFoundThroughZooKeeper(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	address := startZooKeeper(t)
	l.plainNode("only")
	s := l.schedule("lab", "--master", fmt.Sprintf("zk://lab:sesame@127.0.0.1:%s,%s/mesos", freePort(t), address))
	job := s.waits(s.submit("", "true"), "no master is registered")

	conn, _, err := zk.Connect([]string{address}, patience, zk.WithLogger(log.New(io.Discard, "", 0)))
	must(t, err)
	defer conn.Close()
	must(t, conn.AddAuth("digest", []byte("lab:sesame")))
	contender := func(name, address string) *zk.CreateRequest {
		host, port, _ := strings.Cut(address, ":")
		data := fmt.Appendf(nil, `{"address":{"ip":%q,"port":%s},"id":"a master"}`, host, port)
		return &zk.CreateRequest{Path: "/mesos" + name, Data: data, Acl: zk.DigestACL(zk.PermAll, "lab", "sesame")}
	}
	other := "127.0.0.1:" + freePort(t)
	_, err = conn.Multi(contender("", other), contender("/json.info_0000000010", other),
		contender("/json.info_0000000009", l.master), contender("/a_log_replica", other))
	must(t, err)
	s.reaches(job, jobs.Finished)
	if strings.Contains(readFile(s.log), "sesame") {
		t.Error("the password is in the log")
	}
}
