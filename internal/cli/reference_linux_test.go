package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite the command reference")

const (
	referencePath = "../../docs/reference/commands.md"
	rewrite       = "go test ./internal/cli -update"
)

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	want := reference(groups())
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Errorf("the command reference differs from the program's help; rewrite it with: %s", rewrite)
	}
}

const referenceHead = `# Commands

This page is generated from ` + "`hotbay COMMAND --help`" + `. To change it, change the help and run ` + "`" + rewrite + "`" + `.

A duration takes the [config's](config.md#spelling) forms, such as ` + "`1m30s`, `2secs` and `1d`. `hotbay --version`" + ` prints the release.
` + "`hotbay completion bash`, `zsh` or `fish`" + ` prints a script that completes commands, job ids, classes and attributes.
`

// reference renders the help of every verb as Markdown.
func reference(all []group) string {
	root := &cobra.Command{Use: "hotbay"}
	var index, sections strings.Builder
	var commands []*cobra.Command
	for _, g := range all {
		root.AddCommand(g.verbs...)
		var links []string
		for _, verb := range g.verbs {
			links = append(links, fmt.Sprintf("[%s](#hotbay-%[1]s)", verb.Name()))
			commands = append(commands, withSubcommands(verb)...)
		}
		fmt.Fprintf(&index, "| %s | %s |\n", g.title, strings.Join(links, ", "))
	}
	common, commonRows := commonFlags(commands)
	for _, cmd := range commands {
		sections.WriteString(section(cmd, common))
	}
	return referenceHead + "\n| For | Commands |\n|---|---|\n" + index.String() +
		"\n## Common flags\n\n" + flagTable(commonRows) + sections.String()
}

func withSubcommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			all = append(all, withSubcommands(sub)...)
		}
	}
	return all
}

// commonFlags finds the rows that so many commands share that the page has them once.
func commonFlags(commands []*cobra.Command) (common map[string]bool, rows []string) {
	const many = 5
	common = map[string]bool{}
	uses := map[string]int{}
	for _, cmd := range commands {
		for _, f := range flagsOf(cmd) {
			row := flagRow(f)
			uses[row]++
			if uses[row] == many {
				common[row] = true
				rows = append(rows, row)
			}
		}
	}
	return common, rows
}

func flagsOf(cmd *cobra.Command) (visible []*pflag.Flag) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.AddFlagSet(cmd.LocalFlags())
	flags.AddFlagSet(cmd.InheritedFlags())
	flags.VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			visible = append(visible, f)
		}
	})
	return visible
}

func section(cmd *cobra.Command, common map[string]bool) string {
	text := fmt.Sprintf("\n## %s\n\n%s.\n", cmd.CommandPath(), escaped(cmd.Short))
	if cmd.Runnable() {
		text += fmt.Sprintf("\n```text\n%s\n```\n", strings.TrimSpace(cmd.UseLine()+"\n\n"+cmd.Long))
	}
	if cmd.Example != "" {
		text += fmt.Sprintf("\n```sh\n%s\n```\n", strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n"))
	}
	var rows, shared []string
	for _, f := range flagsOf(cmd) {
		if row := flagRow(f); common[row] {
			shared = append(shared, "`--"+f.Name+"`")
		} else {
			rows = append(rows, row)
		}
	}
	if len(rows) > 0 {
		text += "\n" + flagTable(rows)
	}
	if len(shared) > 0 {
		text += "\n[Common flags](#common-flags): " + strings.Join(shared, ", ") + ".\n"
	}
	return text
}

func flagTable(rows []string) string {
	return "| Flag | Meaning |\n|---|---|\n" + strings.Join(rows, "")
}

// flagRow takes the line that --help prints, so that both show the same defaults.
func flagRow(f *pflag.Flag) string {
	alone := pflag.NewFlagSet("", pflag.ContinueOnError)
	alone.AddFlag(f)
	name, meaning, _ := strings.Cut(strings.TrimSpace(alone.FlagUsages()), "  ")
	return fmt.Sprintf("| `%s` | %s |\n", strings.ReplaceAll(name, "|", `\|`), escaped(strings.Join(strings.Fields(meaning), " ")))
}

// escaped keeps Markdown from reading plain text as markup.
var escaped = strings.NewReplacer(`\`, `\\`, "|", `\|`, "*", `\*`, "<", `\<`, "$", `\$`, "~", `\~`, "[", `\[`).Replace
