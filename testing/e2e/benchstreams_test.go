//go:build bench

package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/terminal"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// startSSHD makes "ssh -F config peer" work from the desk, over loopback.
func (d desk) startSSHD() {
	t := d.t
	t.Helper()
	needTools(t, "/usr/sbin/sshd", "ssh", "scp")
	if os.Mkdir("/run/sshd", 0o755) == nil {
		t.Cleanup(func() { must(t, os.Remove("/run/sshd")) })
	}
	port := freePort(t)
	d.shell(`ssh-keygen -q -t ed25519 -N '' -f key
		printf 'Host peer\nHostName 127.0.0.1\nPort ` + port + `\nIdentityFile key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n' >config
		printf "ListenAddress 127.0.0.1:` + port + `\nHostKey $PWD/key\nAuthorizedKeysFile $PWD/key.pub\nStrictModes no\nPidFile none\nSubsystem sftp internal-sftp\n" >sshd_config`)
	sshd := exec.Command("/usr/sbin/sshd", "-D", "-f", d.dir+"/sshd_config")
	must(t, sshd.Start())
	t.Cleanup(func() {
		must(t, sshd.Process.Kill())
		_ = sshd.Wait()
	})
	eventually(t, "sshd answers", func() bool { return d.command("ssh -F config peer true").Run() == nil })
}

// echoes times keys, from the user's terminal to the far one and back.
func (d desk) echoes(client string) (times samples) {
	t := d.t
	t.Helper()
	master, slave, err := terminal.Open(24, 80)
	must(t, err)
	defer master.Close()
	defer slave.Close()
	cmd := d.command("exec " + client)
	cmd.Stdin, cmd.Stdout, cmd.SysProcAttr = slave, slave, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(t, cmd.Start())
	(&screen{transcript: transcript{t: t}, slave: slave}).isRaw()
	time.Sleep(time.Second)
	for range 500 {
		time.Sleep(10 * time.Millisecond)
		began := time.Now()
		_, err := master.WriteString("x")
		must(t, err)
		_, err = master.Read(make([]byte, 1))
		must(t, err)
		times.addTime(time.Since(began))
	}
	_, err = master.WriteString("\r" + terminal.EndOfFile)
	must(t, err)
	go func() { _, _ = io.Copy(io.Discard, master) }()
	must(t, cmd.Wait())
	return times
}

// peakMemory is in MB. A process that has exited has none.
func peakMemory(t *testing.T, pid int) samples {
	t.Helper()
	match := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(readFile(fmt.Sprintf("/proc/%d/status", pid)))
	if match == nil {
		return nil
	}
	return samples{number(t, match[1]) / 1000}
}

// runForItsPeak polls a command's peak memory. Its rusage would have this process's, from before the exec.
func runForItsPeak(t *testing.T, cmd *exec.Cmd) (peak float64) {
	t.Helper()
	cmd.Stderr = os.Stderr
	must(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case err := <-exited:
			must(t, err)
			return peak
		case <-time.After(50 * time.Millisecond):
			peak = slices.Max(append(peakMemory(t, cmd.Process.Pid), peak))
		}
	}
}

func benchStreams(t *testing.T, table *results) {
	n, s := serialLab(t, fakemaster.Options{}).oneNode("--executor-mem", "64")
	d := s.desk("")
	d.startSSHD()
	ssh := d.echoes("ssh -F config -t peer 'cat >/dev/null'")
	for _, client := range [][2]string{{"`run -it`", "hotbay run -it"}, {"`exec -it`", "hotbay exec -it $(hotbay run -d sleep 600)"}} {
		table.add(row{what: "A key's echo, " + client[0], unit: "ms", ours: d.echoes(client[1] + " sh -c 'cat >/dev/null'"), baseline: "ssh", theirs: ssh, ratio: 3})
	}

	// seconds clears up after each run, and leaves the disk nothing to write.
	var clientMemory float64
	seconds := func(command, after string) (times samples) {
		for range 3 {
			d.shell("sync")
			cmd, began := d.command("exec "+command), time.Now()
			peak := runForItsPeak(t, cmd)
			times = append(times, time.Since(began).Seconds())
			if strings.HasPrefix(command, "hotbay") {
				clientMemory = max(clientMemory, peak)
			}
			d.shell(after)
		}
		return times
	}
	d.shell("head -c 1G /dev/urandom >big; hotbay cp big 2:kept")
	scp := seconds("scp -F config big peer:$PWD/copy", "rm copy")
	for _, c := range [][3]string{
		{"`hotbay cp` in", "hotbay cp big 2:", "hotbay exec 2 rm big"},
		{"`hotbay cp` out", "hotbay cp 2:kept/big out", "cmp big out/big; rm -r out"},
	} {
		table.add(row{what: "1 GiB, " + c[0], unit: "s", ours: seconds(c[1], c[2]), baseline: "scp", theirs: scp, ratio: 2})
	}
	put := seconds("hotbay run --put big rm big", "date +%N | dd of=big conv=notrunc status=none")
	table.add(row{what: "1 GiB, `run --put`: summed, stored, and sent on", unit: "s", ours: put, baseline: "scp", theirs: scp})
	table.add(row{what: "Peak memory in those: client", unit: "MB", ours: samples{clientMemory}})
	table.add(row{what: "The same: scheduler", unit: "MB", ours: peakMemory(t, s.process.Process.Pid)})
	table.add(row{what: "The same: executor", unit: "MB", ours: peakMemory(t, n.executors()[0].Pid)})
}

func benchFollowers(t *testing.T, table *results) {
	share := func(flags ...string) (percent samples) {
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			n, s := serialLab(t, fakemaster.Options{}).oneNode(flags...)
			s.reaches(s.submit("", "echo started; "+forever), jobs.Running)
			pids := []int{s.process.Process.Pid, n.executors()[0].Pid, os.Getpid()}
			for range 100 {
				logs := s.hotbay("logs", "--follow", "1")
				follow(t, logs)("started")
				defer func() { _, _ = logs.Process.Kill(), logs.Wait() }()
				pids = append(pids, logs.Process.Pid)
			}
			used := func() (total time.Duration) {
				for _, pid := range pids {
					total += cpuTime(t, pid)
				}
				return total
			}
			const span = 30 * time.Second
			time.Sleep(2 * time.Second)
			before := used()
			time.Sleep(span)
			percent = samples{100 * (used() - before).Seconds() / span.Seconds()}
		})
		return percent
	}
	table.add(row{what: "100 followers of a quiet job: share of a core", unit: "%", ours: share(), baseline: "polling", theirs: share("--streams", "off")})
}
