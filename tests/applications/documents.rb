# Turns Markdown into HTML with RDoc, whose parser is all Ruby.
require "rdoc"

text = File.read(File.join(__dir__, "README.md")) + "\n- a *list* with a [link](README.md)\n"
$stdout.syswrite("0\n")
loop { RDoc::Markdown.parse(text).accept(RDoc::Markup::ToHtml.new(RDoc::Options.new)) }
