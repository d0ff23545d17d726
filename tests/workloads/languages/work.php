<?php
const TURNS = 10000;

function spin(int $turns): int
{
    for ($i = $x = 0; $i < $turns; $i++) $x = ($x * 31 + $i) & 0xffffff;
    return $x;
}

function heavy(): void
{
    spin(3 * TURNS);
}

function callback(int $turns): int
{
    return spin($turns);
}

function light(): void
{
    array_map('callback', [TURNS]);
}

function main(): void
{
    for ($round = 0; ; $round++) {
        heavy();
        light();
        if ($round == 5) echo "\n";
    }
}

main();
