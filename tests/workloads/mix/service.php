<?php
const ORDERS = 2000, PAGES = 800;

function render(): string
{
    $fresh = array_map(fn($id) => ['id' => $id, 'cents' => mt_rand(0, 99999)], range(1, ORDERS));
    $orders = json_decode(json_encode($fresh), true);
    usort($orders, fn($one, $other) => $one['cents'] <=> $other['cents']);
    $line = fn($order) => sprintf('<li>%d: %.2f</li>', $order['id'], $order['cents'] / 100);
    return implode(array_map($line, $orders));
}

function remember(array &$cache, string $page): void
{
    if (count($cache) == PAGES) $cache = [];
    $cache[] = "<ul>$page</ul>";
}

function handle(array &$cache): void
{
    remember($cache, render());
}

function serve(): void
{
    for ($cache = []; ; ) {
        handle($cache);
        usleep(mt_rand(2000, 10000));
    }
}

serve();
