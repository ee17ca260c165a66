package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// desk is a user's own folder, from which they run jobs.
type desk struct {
	*service
	dir string
	// env is added to that of each command.
	env []string
}

// desk makes a folder, and runs a script in it.
func (s *service) desk(script string) desk {
	s.t.Helper()
	dir, err := os.MkdirTemp(s.dir, "desk-")
	must(s.t, err)
	d := desk{service: s, dir: dir}
	d.shell(script)
	return d
}

func (d desk) hotbay(args ...string) *exec.Cmd {
	cmd := d.service.hotbay(args...)
	cmd.Dir, cmd.Env = d.dir, append(cmd.Env, d.env...)
	return cmd
}

// command is a script that has hotbay in its PATH.
func (d desk) command(script string) *exec.Cmd {
	cmd := d.hotbay()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-ec", "umask 022; PATH=" + binDir + ":$PATH\n" + script}
	return cmd
}

func (d desk) shell(script string) string {
	d.t.Helper()
	out, _ := output(d.t, d.command(script), 0)
	return out
}

func (d desk) read(name string) string { return readFile(filepath.Join(d.dir, name)) }

// listing describes all that is in a folder.
func (d desk) listing(name string) (list string) {
	d.t.Helper()
	top := filepath.Join(d.dir, name)
	must(d.t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == top {
			return err
		}
		target, _ := os.Readlink(path)
		list += fmt.Sprintf("%q %s %q", path[len(top)+1:], info.Mode(), target)
		if info.Mode().IsRegular() {
			list += fmt.Sprintf(" %d %x", info.ModTime().UnixNano(), sha256.Sum256([]byte(readFile(path))))
		}
		list += "\n"
		return nil
	}))
	return list
}

func TestTheManualsFiles(t *testing.T)      { manualsFiles(t, fakeLab(t, fakemaster.Options{})) }
func TestMesosTheManualsFiles(t *testing.T) { manualsFiles(t, realLab(t)) }

// manualsFiles is run from a laptop that has only a token.
func manualsFiles(t *testing.T, l *lab) {
	cert, key := certify(t, filepath.Join(l.dir, "tls"))
	address := "127.0.0.1:" + freePort(t)
	policy := l.policy(fmt.Sprintf("users: {ME: {token_sha256: %x}}", sha256.Sum256([]byte("sesame"))))
	n := l.plainNode("only")
	n.writeConfig("classes:\n  board:\n    " + n.rack.Class())
	n.plug(1)
	d := l.schedule("lab", slices.Concat(policy, []string{"--listen", address, "--tls-cert", cert, "--tls-key", key})...).desk(`
		echo firmware >fw.bin
		printf '#!/bin/sh\nmkdir logs; cp fw.bin logs/flashed; touch other; echo on $HOTBAY_DEVICES; exit 4' >flash-and-test.sh; chmod +x *.sh`)
	d.env = []string{"HOTBAY_SOCKET=https://" + address, "HOTBAY_TOKEN=sesame", "HOTBAY_TLS_CA=" + cert}
	out := d.shell(example(t, "docs/reference/working.md", `\n(hotbay run --device board --put.*?)\n`) + " || echo status $?; echo *")
	wantIn(t, out, "on board-", "status 4\n", "flash-and-test.sh fw.bin logs\n")
	wantEqual(t, "the log", d.read("logs/flashed"), "firmware\n")
	wantEqual(t, "what is copied after the end", d.shell("hotbay cp 1:other 1:'fw.*' later; ls later"), "fw.bin\nother\n")
}

const oddTree = `mkdir -p tree/empty tree/deep/er tree/sealed; cd tree
	echo a >'two words'; echo b >"$(printf 'new\nline')"; echo c >"$(printf 'latin\351')"; echo d >-dash; echo e >'[*?%41]'; echo f >ünï; echo g >.hidden
	mkdir "$(printf 'dir\377')"; echo h >"$(printf 'dir\377/in')"; echo i >$(printf 'x%.0s' $(seq 255))
	echo a >twin; : >nothing; head -c 3000000 /dev/urandom >deep/er/big; chmod 751 twin; chmod 400 nothing; chmod 710 deep
	ln -s twin link; ln -s /etc/passwd outside; ln -s nowhere dangling; ln -s .. deep/up; touch -d '1999-12-31 23:59:59.123456789' twin`

func TestModesLinksAndOddNamesSurvive(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	_, s := l.oneNode()
	d := s.desk(oddTree)
	want := d.listing("tree")
	d.shell("mkfifo tree/pipe; hotbay run --put tree --get back -- mv tree back")
	wantEqual(t, "what --put and --get have moved", d.listing("back"), want)

	job := s.submit("", l.gated("job"))
	d.shell(fmt.Sprintf("hotbay cp tree %d:in/here; hotbay cp %[1]d:in/here/tree during", job.ID))
	wantEqual(t, "what cp has moved", d.listing("during/tree"), want)
	l.open("job")
	s.reaches(job, jobs.Finished)
	d.shell(fmt.Sprintf("hotbay cp %d:in/here/tree/. after", job.ID))
	wantEqual(t, "what cp gets after the end", d.listing("after"), want)
	for args, mention := range map[string]string{
		"cp tree 2:": "job 2 has ended", "cp 2:none x": "job 2 has no none", "cp 2:/etc/passwd x": "only paths within its folder",
		"cp 2:in/../../* x": "escapes", "cp 9:a x": "no job 9", "cp a b": "either from JOB:PATH",
	} {
		_, message := output(t, d.hotbay(strings.Fields(args)...), 1)
		wantIn(t, message, mention)
	}
}

func TestHereBringsBackWhatHasChanged(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	_, s := l.oneNode()
	d := s.desk(`mkdir -p .git/hooks sub/build sub/src; echo '*.o' >.gitignore; echo build/ >sub/.gitignore
		for f in same changed edited deleted src/a.o build/out src/a.c; do echo old >sub/$f; done`)
	d.dir += "/sub"
	same := stat(t, d.dir+"/same").Ino
	cmd := d.hotbay(runArgs("--here", `find . -type f | sort | xargs >sent; echo job | tee changed edited src/a.o >src/new; rm deleted
		mkdir -p .git/hooks src/.GIT; touch .git/hooks/pre-commit src/.GIT/config; echo started >&2; `+l.gated("job"))...)
	skipTo := remarks(t, cmd)
	skipTo("started")
	d.shell("echo mine >edited")
	l.open("job")
	skipTo("edited has changed here too, so the job's is in edited.job-1")
	skipTo("does not replace what it has not sent, such as src/a.o")
	must(t, cmd.Wait())
	wantEqual(t, "what was sent", strings.Replace(d.read("sent"), " ./sent", "", 1), "./.gitignore ./changed ./deleted ./edited ./same ./src/a.c ./stderr ./stdout\n")
	wantEqual(t, "the files", d.shell("cat changed edited edited.job-1 src/new deleted src/a.o | xargs; ls -A . src | xargs"),
		"job mine job job old old\n.: .gitignore build changed deleted edited edited.job-1 same sent src src: a.c a.o new\n")
	wantEqual(t, "the inode of the file that is the same", stat(t, d.dir+"/same").Ino, same)
}

func TestHereSendsWhatGitTracks(t *testing.T) {
	needTools(t, "git")
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	d := s.desk("git init -q; echo '*.bin' >.gitignore; touch golden.bin gone.bin; git add -f .; rm gone.bin; echo old >out.bin")
	wantEqual(t, "what was sent, and what came back", d.shell("hotbay run --here --get out.bin -- sh -c 'echo *.bin; echo new >out.bin'; cat out.bin"), "golden.bin\nnew\n")
}

func TestSentFilesAreStoredOnceAndOutliveRestarts(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n, s := l.oneNode(l.policy("max_stored: 3MiB")...)
	d := s.desk("for f in a b; do head -c 2000000 /dev/urandom >$f; done; cp a twin; cksum <a >sum")
	script := `cksum <twin | cmp - sum && rm twin && ` + l.gated("job")
	job := s.detach(d.hotbay(runArgs("-d --json --device card --put a --put twin --put sum", script)...))
	d.shell("hotbay run --put a -- test -s a; rm a twin")
	_, message := output(t, d.hotbay(runArgs("--put b", "true")...), 125)
	wantIn(t, message, "no room", "the limit is 3MiB (max_stored")

	s.crash()
	s.start()
	card := n.plug(1)
	eventually(t, "it has its files", func() bool { return len(l.journal()) == 1 })
	n.pull(card)
	n.plug(2)
	eventually(t, "it has its files again", func() bool { return len(l.journal()) == 2 })
	l.open("job")
	s.reaches(job, jobs.Finished)
	d.shell("hotbay run --put b -- test -s b")
}

func TestAJobsLinksLeadNowhere(t *testing.T) {
	confinedModes(t)
	l := fakeLab(t, fakemaster.Options{})
	_, s := l.oneNode()
	private := s.desk("echo secret >secret").dir
	d := s.desk("chmod 777 .; echo mine >mine; chmod 644 mine; mkdir -m 777 elsewhere; ln -s elsewhere out")
	as := func(status int, args ...string) string {
		cmd := s.as(nobody, args...)
		cmd.Dir = d.dir
		out, notes := output(t, cmd, status)
		return out + notes
	}
	wantIn(t, as(125, runArgs("--get out --get file --get dir/* --get locked", fmt.Sprintf(
		"mkdir out; touch out/planted locked; chmod 0 locked; ln -s %s dir; ln -s %[1]s/secret file", private))...), `"out" is a file or a link here`)
	wantEqual(t, "what has come", d.shell("ls elsewhere; readlink file; ls"), private+"/secret\nelsewhere\nfile\nmine\nout\n")
	wantIn(t, as(1, "cp", "1:locked", "."), "permission denied")
	wantIn(t, as(1, "cp", "1:dir/secret", "."), "escapes")
	wantEqual(t, "a terminal's mode", as(0, runArgs("-t", "stat -Lc %a /dev/stdout; mkdir sealed; touch sealed/file; chmod 555 sealed")...), "600\r\n")
	for range 2 {
		wantIn(t, as(1, "cp", "2:none", "2:sealed", "."), "job 2 has no none")
		wantEqual(t, "a read-only folder", d.shell("stat -c %a sealed; ls sealed"), "555\nfile\n")
	}

	as(0, runArgs("-d", "ln -s "+private+" dir; echo linked; "+forever)...)
	eventually(t, "the link is there", func() bool { return as(0, "logs", "3") != "" })
	wantIn(t, as(1, "cp", "mine", "3:dir"), "escapes")
	wantIn(t, as(1, "cp", "mine", "3:"+private), "permission denied")
	wantIn(t, as(1, "cp", "3:"+private+"/secret", "."), "permission denied")

	for _, uid := range []uint32{daemon, 0} {
		for args, status := range map[string]int{"exec 3 true": 125, "attach 3": 125, "cp 3:dir .": 1, "cp 1:file .": 1, "cp mine 3:": 1, "ssh-proxy 3": 1} {
			cmd := s.as(uid, strings.Fields(args)...)
			cmd.Dir = filepath.Join(l.dir, filepath.Base(d.dir))
			_, message := output(t, cmd, status)
			wantIn(t, message, "belongs to nobody")
		}
	}
}

func TestASharedDisk(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	d := s.desk(`printf '#!/bin/sh\necho $PWD $A $B ${HOTBAY_TOKEN-no token} ${CUDA_VISIBLE_DEVICES#7}' >show; chmod +x show`)
	d.env = []string{"A=mine", "B=mine", "HOTBAY_TOKEN=sesame", "CUDA_VISIBLE_DEVICES=77"}
	wantEqual(t, "what it sees", d.shell("hotbay run --chdir . --export-env -e B=given -- ./show"), d.dir+" mine given no token\n")
	_, message := output(t, d.hotbay(runArgs("--chdir /no/such", "true")...), 127)
	wantIn(t, message, "chdir /no/such: no such file")
	_, message = output(t, d.hotbay("run", "show"), 127)
	wantIn(t, message, "show is a file here, but")
}

func TestAScriptThatCannotRunIsExplained(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	d := s.desk("echo exit 3 >test.sh")
	_, message := output(t, d.hotbay("run", "./test.sh"), 127)
	wantIn(t, message, "./test.sh is not executable: run chmod +x")
	_, message = output(t, d.hotbay("run", "cat", "test.sh"), 1)
	wantIn(t, message, "test.sh is a file here, but was not sent: add --put")
	_, message = output(t, d.hotbay("run", "--put", "test.sh", "sh", "test.sh"), 3)
	wantEqual(t, "whether a file that was sent is blamed", strings.Contains(message, "is a file here"), false)
}

func TestMistakesWithFilesAreRefusedBeforeAJobIsQueued(t *testing.T) {
	s := fakeLab(t, fakemaster.Options{}).schedule("lab")
	d := s.desk("mkdir a b; echo 1 >a/f; echo 22 >b/f; mkfifo pipe")
	for flags, mention := range map[string]string{
		"--put none": "no such file", "--put pipe": "neither a file nor a folder", "--get ../x": "not a path within", "--get /etc": "not a path within",
		"--put " + d.dir + "/a/f --put " + d.dir + "/b/f": "two different things would be sent as f",
		"-d --get x": "need a client that stays", "--chdir /tmp --here": "one or the other", "--forward 80:x": "not two ports",
		"--client-timeout 10ms": "the least is 1s", "--partition main -i": "node that has no executor", "--partition main --put a": "use a shared disk",
	} {
		_, message := output(t, d.hotbay(runArgs(flags, "true")...), 125)
		wantIn(t, message, mention)
	}
	wantEqual(t, "the jobs", d.shell("hotbay jobs --json"), `{"jobs":[]}`+"\n")
}

func TestFilesLargerThanTheMemoryOfTheJob(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	d := s.desk("yes $$ | head -c 200000000 >big")
	d.shell("hotbay run --mem 96 --put big --get back -- mv big back; cmp big back")
}

func TestFilesComeBackAfterCtrlC(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	d := s.desk("")
	cmd := d.hotbay(runArgs("--get checkpoint --get none", "trap 'echo saved >checkpoint; exit 2' INT; echo ready >&2; while sleep 0.05; do :; done")...)
	skipTo := remarks(t, cmd)
	skipTo("ready")
	must(t, cmd.Process.Signal(os.Interrupt))
	skipTo("job 1 has no file that matches none")
	_ = cmd.Wait()
	wantEqual(t, "the checkpoint", d.read("checkpoint"), "saved\n")
}
