package fake

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var errNoHost = errors.New("the fake needs the program trimtab: install it on PATH, or name it in TRIMTAB_BIN")

func findHost() (string, error) {
	if program := os.Getenv("TRIMTAB_BIN"); program != "" {
		return program, nil
	}
	if program, err := exec.LookPath("trimtab"); err == nil {
		return program, nil
	}
	directory, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		file := filepath.Join(directory, ".trimtab", "host")
		if text, err := os.ReadFile(file); err == nil {
			program := strings.TrimSpace(string(text))
			if _, err := os.Stat(program); err != nil {
				return "", fmt.Errorf("%w (%s names one that is gone)", errNoHost, file)
			}
			return program, nil
		}
		above := filepath.Dir(directory)
		if above == directory {
			return "", errNoHost
		}
		directory = above
	}
}

func runHost(question string) (string, error) {
	program, err := findHost()
	if err != nil {
		return "", err
	}
	var reply, complaint bytes.Buffer
	command := exec.Command(program, "fake")
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(question), &reply, &complaint
	if err := command.Run(); err != nil {
		return "", fmt.Errorf("%s fake: %w: %s", program, err, bytes.TrimSpace(complaint.Bytes()))
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, reply.Bytes()); err != nil {
		return "", fmt.Errorf("%s fake printed no JSON: %w", program, err)
	}
	return compact.String(), nil
}
