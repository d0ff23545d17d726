# A shop whose requests all run the same few methods.
require "erb"
require "json"

class Shop
  PAGE = ERB.new("<% items.each do |item| %><li><%= item['name'] %>: <%= price(item) %></li><% end %>")

  def call(_env) = [200, { "content-type" => "text/html" }, [render(catalog)]]
  def catalog = JSON.parse(JSON.generate(Array.new(300) { |n| { name: "item #{n}", cents: n * 7 } }))
  def render(items) = PAGE.result(binding)
  def price(item) = format("%.2f", item["cents"] / 100.0)
end

use Rack::ETag
run Shop.new
