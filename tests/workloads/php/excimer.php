<?php
// Runs before a script, and adds Excimer's stacks to excimer.folded, with the names that we give.

(function (): void {
    $profiler = new ExcimerProfiler();
    $profiler->setEventType(EXCIMER_CPU);
    // A timer on the CPU's clock fires at a tick of the scheduler, so a shorter period tells no more.
    $profiler->setPeriod(0.0043);
    $profiler->start();
    register_shutdown_function(function () use ($profiler): void {
        $profiler->stop();
        $text = '';
        foreach ($profiler->getLog() as $entry) {
            $names = [];
            foreach ($entry->getTrace() as $frame) {
                $name = isset($frame['closure_line']) ? "{closure:{$frame['closure_line']}}" : $frame['function'] ?? '{main}';
                $class = isset($frame['class'], $frame['function']) ? "{$frame['class']}::" : '';
                $names[] = "$class$name (" . basename($frame['file']) . ')';
            }
            $text .= 'php;' . implode(';', array_reverse($names)) . " 1\n";
        }
        file_put_contents(__DIR__ . '/excimer.folded', $text, FILE_APPEND | LOCK_EX);
    });
})();
