package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
)

const machineConfig = "/etc/hotbay/config.yaml"

// machine is a host with its own name, users, /etc, /run and /var/lib, on which
// Hotbay is installed. So the manual's commands work there with their default paths.
type machine struct {
	*host
	name string
	// keeper holds the namespaces open.
	keeper *exec.Cmd
	server *exec.Cmd
	// exports has each user's export commands so far.
	exports map[string]string
}

// ann and bob have uids that exist outside too, where Slurm's daemons run.
var machineUsers = map[string]int{"ann": daemon, "bob": nobody, "builder": 2}

const furnishMachine = `
hostname "$1"
cd "$2"
mkdir memory lib home
mount -t tmpfs tmpfs memory
cp -a /etc memory/etc
mount --bind memory/etc /etc
mount --bind lib /var/lib
mount --bind home /home
mount --bind "$3" /usr/local/bin
mount -t tmpfs -o mode=755 tmpfs /run
rm -rf /etc/hotbay /etc/slurm /etc/hosts
mkdir /etc/hotbay /etc/slurm
echo "127.0.0.1 localhost $1" >/etc/hosts
echo root:x:0:0::/root:/bin/sh >/etc/passwd
echo root:x:0: >/etc/group
shift 3
for user; do
	name=${user%:*} id=${user#*:}
	echo "$name:x:$id:$id::/home/$name:/bin/sh" >>/etc/passwd
	echo "$name:x:$id:" >>/etc/group
	install -d -o "$id" -g "$id" "/home/$name"
done
echo furnished
exec sleep infinity`

func newMachine(t *testing.T, name string) *machine {
	t.Helper()
	needTools(t, "unshare", "nsenter", "hostname")
	m := &machine{host: newHost(t, confinedModes(t)[0]), name: name, exports: map[string]string{}}
	args := []string{"--mount", "--uts", "sh", "-ec", furnishMachine, "sh", name, m.dir, binDir}
	for user, uid := range machineUsers {
		args = append(args, fmt.Sprint(user, ":", uid))
	}
	m.keeper = exec.Command("unshare", args...)
	m.keeper.Stderr = os.Stderr
	follow(t, m.keeper)("furnished")
	t.Cleanup(func() {
		must(t, m.keeper.Process.Kill())
		_ = m.keeper.Wait() // it was killed
	})
	m.write(machineConfig, noGPUs)
	return m
}

// outside is the test's path to a file of the machine. A relative one is ann's.
func (m *machine) outside(path string) string {
	if !filepath.IsAbs(path) {
		path = "/home/ann/" + path
	}
	return fmt.Sprintf("/proc/%d/root%s", m.keeper.Process.Pid, path)
}

func (m *machine) write(path, content string) {
	m.t.Helper()
	must(m.t, os.WriteFile(m.outside(path)+".draft", []byte(content), 0o755))
	must(m.t, os.Rename(m.outside(path)+".draft", m.outside(path)))
}

// enter is the start of a command that runs on the machine.
func (m *machine) enter(uid int) []string {
	id := fmt.Sprint(uid)
	return []string{"nsenter", "--target", fmt.Sprint(m.keeper.Process.Pid), "--mount", "--uts", "--setuid", id, "--setgid", id}
}

func (m *machine) command(ctx context.Context, user string, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin", "HOME=/home/" + user, "GORACE=atexit_sleep_ms=0", "SBATCH_OUTPUT=/dev/null"}
	return cmd
}

// run runs a line in the shell of a user, who is ann by default, and returns all that it prints.
func (m *machine) run(user, line string) (string, error) {
	user = cmp.Or(user, "ann")
	if strings.HasPrefix(line, "export ") {
		m.exports[user] += line + "\n"
	}
	argv := append(m.enter(machineUsers[user]), "sh", "-c", "cd\n"+m.exports[user]+line)
	if rest, isRoots := strings.CutPrefix(line, "sudo "); isRoots {
		argv = m.container.command(append(m.enter(0), "sh", "-c", "cd\n"+rest)...)
	}
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	out, err := m.command(ctx, user, argv).CombinedOutput()
	return string(out), err
}

// startServer runs "sudo hotbay up" or "sudo hotbay scheduler" until stopServer.
func (m *machine) startServer(line string) {
	t := m.t
	t.Helper()
	// The race detector needs the memory, and the output must not depend on the size of this computer.
	argv := strings.Fields(strings.TrimPrefix(line, "sudo ") + " --executor-mem 256 --executor-env GORACE=atexit_sleep_ms=0")
	if argv[1] == "up" {
		argv = slices.Concat(m.container.asRoot(t), argv, []string{"--cpus", "8", "--mem", "64GiB"})
	}
	log, err := os.Create(m.path("server.log"))
	must(t, err)
	defer log.Close()
	m.server = m.command(context.Background(), "ann", append(m.enter(0), argv...))
	m.server.Stdout, m.server.Stderr = log, log
	must(t, m.server.Start())
	t.Cleanup(m.stopServer)
	client := jobs.NewClient(m.outside("/run/hotbay/scheduler.sock"), "")
	defer client.Close()
	// A reader takes longer to open another shell than an executor does to start.
	eventually(t, "an executor has reported", func() bool {
		cluster, err := client.Cluster(t.Context())
		return err == nil && slices.ContainsFunc(cluster.Agents, func(a jobs.Agent) bool { return a.Unavailable == "" && a.Resources != nil })
	})
}

// serverOutput leaves the log out.
func (m *machine) serverOutput() (text string) {
	for line := range strings.Lines(readFile(m.path("server.log"))) {
		if !strings.HasPrefix(line, "time=") {
			text += line
		}
	}
	return text
}

func (m *machine) stopServer() {
	if m.server == nil {
		return
	}
	_ = m.server.Process.Signal(syscall.SIGINT) // Wait tells if it has exited
	err := m.server.Wait()
	if log := readFile(m.path("server.log")); err != nil || strings.Contains(log, "DATA RACE") {
		m.t.Errorf("the server is at fault (%v):\n%s", err, log)
	} else if m.t.Failed() {
		m.t.Logf("the server's log:\n%s", log)
	}
	m.server = nil
}
