package sbatch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode"
)

// MaxHeader is how many bytes a script may have before its first command.
const MaxHeader = 256 << 10

var longNames = map[byte]string{
	'A': "account", 'a': "array", 'b': "begin", 'C': "constraint", 'c': "cpus-per-task", 'D': "chdir", 'd': "dependency", 'e': "error",
	'G': "gpus", 'H': "hold", 'i': "input", 'J': "job-name", 'L': "licenses", 'M': "clusters", 'm': "distribution", 'N': "nodes",
	'n': "ntasks", 'O': "overcommit", 'o': "output", 'p': "partition", 'q': "qos", 's': "oversubscribe", 't': "time", 'W': "wait",
	'w': "nodelist", 'x': "exclude",
}

var shells = strings.Fields("sh bash dash ksh zsh csh tcsh")

// ScriptOf returns the file that a command runs: its program, or a shell's script, as
// in "bash -l job.sh". inPath is true for a program that has to be looked up in $PATH.
func ScriptOf(command []string) (file string, inPath bool) {
	if len(command) == 0 {
		return "", false
	}
	if shell := path.Base(command[0]); slices.Contains(shells, shell) {
		if operands := shellOperands(shell, command[1:]); len(operands) > 0 {
			return operands[0], false
		}
	}
	return command[0], !strings.Contains(command[0], "/")
}

// shellOperands returns the words after a shell's options. It returns none if the
// commands are in a word or in the input, as with -c and -s.
func shellOperands(shell string, words []string) []string {
	for len(words) > 0 {
		word, values := words[0], 0
		switch {
		case word == "--" || word == "-":
			return words[1:]
		case word == "--rcfile" || word == "--init-file" || word == "--emulate":
			values = 1
		case strings.HasPrefix(word, "--"):
		case strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"):
			var letters string
			if letters, values = shellLetters(shell, word[1:]); strings.ContainsAny(letters, "cs") {
				return nil
			}
		default:
			return words
		}
		words = words[min(1+values, len(words)):]
	}
	return nil
}

// shellLetters returns the options in a group such as the "eo" of "-eo pipefail", and how
// many of the next words are their values. zsh and ksh also take "-eopipefail".
func shellLetters(shell, group string) (letters string, values int) {
	if shell != "zsh" && shell != "ksh" {
		return group, strings.Count(group, "o") + strings.Count(group, "O")
	}
	letters, value, has := strings.Cut(group, "o")
	if has && value == "" {
		return letters, 1
	}
	return letters, 0
}

// Directives returns the options in a script's #SBATCH lines, by their long names. Like
// sbatch, it stops at the first command, and takes the last of an option's values.
func Directives(script io.Reader) (map[string]string, error) {
	data, err := io.ReadAll(io.LimitReader(script, MaxHeader+1))
	if err != nil {
		return nil, err
	}
	var words []string
	for line := range strings.Lines(string(data)) {
		if rest, is := strings.CutPrefix(line, "#SBATCH"); is {
			more, err := split(rest)
			if err != nil {
				return nil, fmt.Errorf("%.80q: %w", strings.TrimSpace(line), err)
			}
			words = append(words, more...)
		} else if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return parseOptions(words)
		}
	}
	if len(data) > MaxHeader {
		return nil, fmt.Errorf("there is no command within the limit of %d KiB", MaxHeader>>10)
	}
	return parseOptions(words)
}

// split follows sbatch's rules for quotes, backslashes and comments.
func split(line string) (words []string, _ error) {
	var word strings.Builder
	var quote rune
	var escaped bool
	endWord := func() {
		if word.Len() > 0 {
			words = append(words, word.String())
			word.Reset()
		}
	}
	for _, c := range line {
		switch {
		case quote == 0 && unicode.IsSpace(c):
			escaped = false
			endWord()
		case escaped:
			escaped = false
			word.WriteRune(c)
		case c == '\\':
			escaped = true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && c == '#':
			endWord()
			return words, nil
		default:
			word.WriteRune(c)
		}
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	endWord()
	return words, nil
}

// parseOptions reads --name=value, --name value, -Nvalue and -N value.
func parseOptions(words []string) (map[string]string, error) {
	options := map[string]string{}
	for i := 0; i < len(words); i++ {
		var name, value string
		switch word := words[i]; {
		case strings.HasPrefix(word, "--"):
			name, value, _ = strings.Cut(word[2:], "=")
		case len(word) > 1 && word[0] == '-' && longNames[word[1]] != "":
			name, value = longNames[word[1]], word[2:]
		default:
			return nil, fmt.Errorf("%.80q is not an option that Hotbay passes on", word)
		}
		name = cmp.Or(map[string]string{"tasks-per-node": "ntasks-per-node"}[name], name)
		kind, known := passed[name]
		if value == "" && (!known || kind > optional) && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			i++
			value = words[i]
		}
		options[name] = value
	}
	return options, nil
}
