require "json"

WORKERS, ORDERS, PAGES = 2, 600, 1000

def render
  fresh = Array.new(ORDERS) { |id| { id:, cents: rand(100_000) } }
  orders = JSON.parse(JSON.generate(fresh)).sort_by { |order| order["cents"] }
  orders.map { |order| format("<li>%d: %.2f</li>", order["id"], order["cents"] / 100.0) }.join
end

def remember(cache, page)
  cache.clear if cache.size == PAGES
  cache << "<ul>#{page}</ul>"
end

def handle(cache) = remember(cache, render)

def serve
  cache = []
  while true
    handle(cache)
    sleep(rand(0.002..0.01))
  end
end

Array.new(WORKERS) { Thread.new { serve } }.each(&:join)
