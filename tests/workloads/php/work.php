<?php
// Scenes with known stacks: php work.php SCENE SECONDS. It prints a line once it is under way.

function cpu_time(): float
{
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

function spin(int $turns): int
{
    $sum = 0;
    for ($i = 0; $i < $turns; $i++) { // loop
        $sum = ($sum * 31 + $i) % 1000003; // body
    }
    return $sum;
}

function heavy(): int
{
    return spin(30000); // heavy's call
}

function light(): int
{
    return spin(10000);
}

function split_work(): void
{
    heavy();
    light();
}

final class Cart
{
    public function __get(string $name): int
    {
        return spin(10000);
    }

    public function __call(string $name, array $arguments): int
    {
        return spin(10000);
    }

    public function __destruct()
    {
        spin(10000);
    }

    public static function key(int $turns): int
    {
        return spin($turns);
    }
}

function magic(): void
{
    $cart = new Cart();
    $cart->missing($cart->total);
    unset($cart);
}

function callbacks(): void
{
    array_map(function (int $turns): array {
        return array_map('Cart::key', [$turns]);
    }, [5000, 5000]);
}

function leaves(): Generator
{
    yield spin(5000);
    yield spin(5000);
}

function branches(): Generator
{
    yield from leaves();
}

function trunk(): Generator
{
    yield from branches();
}

function forest(): Generator
{
    yield from trunk();
}

function generators(): void
{
    foreach (forest() as $_) {
    }
}

function in_fiber(): void
{
    while (true) {
        Fiber::suspend(spin(10000));
    }
}

function fibers(): void
{
    static $fiber;
    if ($fiber === null) {
        $fiber = new Fiber('in_fiber');
        $fiber->start();
    }
    $fiber->resume();
}

function built_in(): void
{
    md5(str_repeat('x', 40000));
}

function patterns(): void
{
    preg_match_all('/(?:[a-m]+\d|[n-z]+)+!/', str_repeat('ab1xyz ', 1000) . 'x!');
}

function evaluated(): void
{
    eval('spin(10000);');
}

function mixed_work(): void
{
    magic();
    callbacks();
    generators();
    built_in();
    patterns();
    evaluated();
    if (PHP_VERSION_ID >= 80100) {
        fibers();
    }
}

function descend(int $depth): int
{
    return $depth > 1 ? descend($depth - 1) + 1 : spin(100000);
}

function deep(): void
{
    descend(2000);
    descend(3000);
}

[, $scene, $seconds] = $argv;
echo "under way\n";
for ($end = cpu_time() + $seconds; cpu_time() < $end;) {
    for ($turn = 0; $turn < 50; $turn++) {
        $scene();
    }
}
