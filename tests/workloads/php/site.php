<?php
// Renders Markdown into a page, with the libraries League\CommonMark and Twig.

require_once 'League/CommonMark/autoload.php';
require_once 'Twig/autoload.php';

function render_page(): string
{
    $item = "## Item\n\nA *fine* [thing](https://shop.example/1), with `code`.\n\n- one\n- two\n\n";
    $body = (new League\CommonMark\CommonMarkConverter())->convert(str_repeat($item, 30));
    $template = '<h1>{{ title|upper }}</h1>{% for n in 1..200 %}<i>{{ n * 2 }}</i>{% endfor %}{{ body|raw }}';
    $twig = new Twig\Environment(new Twig\Loader\ArrayLoader(['page' => $template]));
    return $twig->render('page', ['title' => 'Shop', 'body' => (string) $body]);
}

echo render_page();
