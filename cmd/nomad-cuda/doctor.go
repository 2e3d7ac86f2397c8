package main

import (
	"context"
	"flag"

	"github.com/nomad-cuda/nomad-cuda/internal/term"
	"github.com/nomad-cuda/nomad-cuda/operator/doctor"
)

func doctorCommand() command {
	return command{
		name:     "doctor",
		synopsis: "Check this node's set-up, and say how to mend it",
		about: "Checks the plugins' links and options, the GPUs, what confines tasks, and the driver's access to Nomad and Consul, " +
			"with the addresses and tokens in the agent's configuration. Run it on the node, as the agent's user.\n\n" +
			"It changes nothing in the cluster. While the driver runs, it reports the driver's probes; otherwise it probes the idle GPUs itself.\n\n" +
			"Exits 2 if a check fails, and 0 if there are only warnings.",
		define: func(flags *flag.FlagSet) action {
			readAgent, asJSON := agentFlags(flags), jsonFlag(flags)
			namespace := flags.String("namespace", "default", "The Nomad `NAMESPACE` in which to try the driver's token, if not \"default\".")
			return func(ctx context.Context, c console, _ []string) error {
				agent, err := readAgent()
				if err != nil {
					return err
				}
				report := doctor.Examine(ctx, agent, *namespace)
				switch {
				case ctx.Err() != nil:
					err = ctx.Err()
				case *asJSON:
					err = c.out.JSON(report)
				default:
					showFindings(c.out, report)
				}
				if err == nil && report.Count(doctor.Failure) > 0 {
					return errBadNews
				}
				return err
			}
		},
	}
}

func showFindings(out *term.Printer, report doctor.Report) {
	tones := map[doctor.Level]term.Tone{doctor.OK: term.Good, doctor.Warning: term.Warning, doctor.Failure: term.Bad}
	var rows [][]any
	for i, f := range report.Findings {
		rows = append(rows, []any{f.Check, term.Toned{Tone: tones[f.Level], Text: string(f.Level)}, f.Message})
		// Findings in a row that share a remedy show it once.
		if next := report.Findings[i+1:]; f.Remedy != "" && (len(next) == 0 || next[0].Remedy != f.Remedy) {
			rows = append(rows, []any{"", "", "-> " + f.Remedy})
		}
	}
	out.Table([]string{"Check", "Result", "Finding"}, rows)
	out.Line("")
	out.Line("Failures: %d. Warnings: %d.", report.Count(doctor.Failure), report.Count(doctor.Warning))
}
