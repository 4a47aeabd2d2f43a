"""Process behaviour of demo.py and the companion: SIGINT, closed pipes and progress output."""

import json
import os
import signal
import subprocess
import sys
import time
import unittest
from contextlib import suppress

from tests.support.commands import MAPS, ROOT, SPAWNED_DEMO, CommandTest

SMALL_MAP_ARGV = ["--map", MAPS / "russell-norvig.txt"]


def kill_process_group(process):
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


@unittest.skipUnless(os.name == "posix", "requires process groups and pseudo-terminals")
class TerminalTest(CommandTest):
    def start_process(self, *argv, **streams):
        """Start Python with `argv` in a new process group, with the default SIGINT handler."""
        self.record_path = self.directory / "record.json"
        self.record_path.write_text("original")
        process = subprocess.Popen(
            [sys.executable, *map(str, argv), "--output", self.record_path],
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
            cwd=ROOT,
            text=True,
            process_group=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.enterContext(process)
        self.addCleanup(kill_process_group, process)
        return process

    def assert_clean_exit_on_sigint(self, process):
        """Send SIGINT. Assert exit status 130, no orphaned worker and no partial file."""
        os.killpg(process.pid, signal.SIGINT)
        _, stderr = process.communicate(timeout=60)  # an orphaned worker would keep the pipes open
        self.assertEqual((process.returncode, stderr.strip()), (130, "Interrupted."))
        non_image_paths = [path for path in self.directory.iterdir() if path.suffix != ".png"]
        self.assertEqual(non_image_paths, [self.record_path])
        self.assertEqual(self.record_path.read_text(), "original")
        for image_path in self.directory.glob("*.png"):
            self.assertIn(b"IEND", image_path.read_bytes()[-8:])

    def test_sigint_during_experiments_exits_cleanly(self):
        argv = [*SMALL_MAP_ARGV, "--runs", 900, "--jobs", 2, "--image-dir", self.directory]
        # After 0.1 seconds, spawned workers are still starting.
        for program, delay_seconds in [(["demo.py"], 0.5), (SPAWNED_DEMO, 0.1)]:
            process = self.start_process(*program, *argv)
            # This is the last line of output before the experiments start.
            next(line for line in process.stdout if "learned_vs_exact" in line)
            time.sleep(delay_seconds)
            self.assert_clean_exit_on_sigint(process)

    def test_sigint_while_workers_send_results_exits_cleanly(self):
        code = (
            "import demo, functools\n"
            "print(flush=True)\n"
            "tasks = [functools.partial(bytes, 30_000_000)] * 30\n"
            "parser = demo.make_parser('')\n"
            "parser.add_argument('--output')\n"
            "def run_tasks(args):\n"
            "    return [demo.run_in_parallel(tasks, 2, '') for _ in tasks]\n"
            "demo.run_command(parser, run_tasks)\n"
        )
        process = self.start_process("-c", code)
        process.stdout.readline()
        time.sleep(0.3)
        self.assert_clean_exit_on_sigint(process)

    def test_defer_sigint_with_signal_on_other_thread_raises_after_block(self):
        code = (
            "import _thread, demo, signal, time\n"
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "try:\n"
            "    with demo.defer_sigint():\n"
            "        _thread.interrupt_main()\n"  # simulates delivery to another thread
            "        time.sleep(0.01)\n"
            "        print('finished')\n"
            "except KeyboardInterrupt:\n"
            "    print('interrupted')\n"
        )
        self.assertEqual(self.run_successfully("-c", code), "finished\ninterrupted\n")

    def test_sigterm_or_sigkill_to_parent_leaves_no_worker(self):
        argv = [*SMALL_MAP_ARGV, "--runs", 900, "--jobs", 3, "--image-dir", self.directory]
        for program, number in [(["demo.py"], signal.SIGKILL), (SPAWNED_DEMO, signal.SIGTERM)]:
            process = self.start_process(*program, *argv, "--episodes", 20_000)
            next(line for line in process.stdout if "learned_vs_exact" in line)
            time.sleep(1)
            process.send_signal(number)
            _, stderr = process.communicate(timeout=60)  # a worker would keep the pipes open
            self.assertEqual((process.returncode, stderr), (-number, ""))

    def test_run_in_parallel_with_forkserver_leaves_sigint_unblocked_in_later_processes(self):
        code = (
            "import demo, multiprocessing, signal\n"
            "multiprocessing.set_start_method('forkserver')\n"
            "print(demo.run_in_parallel([int, float], 2, ''))\n"
            "with multiprocessing.Pool(1) as pool:\n"
            "    print(pool.apply(signal.pthread_sigmask, (signal.SIG_BLOCK, [])))\n"
        )
        self.assertEqual(self.run_successfully("-c", code), "[0, 0.0]\nset()\n")

    @unittest.skipUnless(os.path.exists("/dev/full"), "requires /dev/full")
    def test_demo_with_full_stdout_exits_with_error(self):
        with open("/dev/full", "w") as stdout:
            process = self.start_process("demo.py", "--image-dir", self.directory, stdout=stdout)
        self.assertRegex(process.stderr.read(), r"^.*cannot write to stdout: No space.*\n$")
        self.assertEqual(process.wait(), 2)

    def test_sigint_in_companion_exits_cleanly(self):
        argv = ["--algorithm", "sarsa", "--episodes", 10**6, "--trace", 1]
        process = self.start_process("examples/gridworld.py", *argv)
        process.stdout.readline()
        self.assert_clean_exit_on_sigint(process)

    def test_commands_with_closed_stdout_write_record(self):
        for argv in (
            [
                "demo.py",
                *SMALL_MAP_ARGV,
                "--runs",
                0,
                "--episodes",
                9,
                "--image-dir",
                self.directory,
            ],
            ["examples/gridworld.py"],
        ):
            process = self.start_process(*argv)
            process.stdout.close()
            self.assertEqual((process.stderr.read(), process.wait()), ("", 0))
            self.assertIn("schema_version", json.loads(self.record_path.read_text()))

    def test_commands_on_tty_show_progress(self):
        demo_argv = ["demo.py", "--image-dir", self.directory]
        companion_argv = ["examples/gridworld.py", "--algorithm", "sarsa"]
        for argv in (demo_argv, companion_argv):
            master_fd, tty_fd = os.openpty()
            self.addCleanup(os.close, master_fd)
            process = self.start_process(*argv, "--episodes", 50_000, stderr=tty_fd)
            os.close(tty_fd)
            self.assertRegex(os.read(master_fd, 4096).decode(), r"episode \d+ of 50000 *\r")
            kill_process_group(process)
