# Scenes with known stacks: ruby work.rb SCENE[,SCENE...] SECONDS.
# Before and after them, it writes a line and waits for one.

def cpu_time = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def spin(turns)
  total = 0
  while turns > 0
    total += turns
    turns -= 1
  end
  total
end

module Shop
  module Pricing
    def heavy = spin(3000)
  end

  class Cart
    include Pricing

    def self.light = spin(1000)

    def split
      heavy
      Cart.light
    end
  end
end

# Very short methods, so that many samples fall where a frame is being pushed or popped.
class Calls
  def run = 200.times { |n| left(n) + right(n, 1) }
  def left(n) = left_leaf(n) + n.pred
  def left_leaf(n) = n + 1

  def right(n, m)
    sum = n + m
    right_leaf(sum, n, m) + sum.bit_length
  end

  def right_leaf(a, b, c) = a + b + c
end

class Größe
  def initialize = 计算
  def 计算 = [1].each { [2].map { spin(60_000) } }
end

class Mixed
  define_method(:defined) { spin(60_000) }

  def initialize
    @numbers = Enumerator.new { |out| loop { out << in_fiber } }
  end

  def run
    [1].sort_by { key }
    matching
    rescuing
    defined
    Größe.new
    @numbers.next
    Thread.new { in_thread }.join
  end

  def key = spin(60_000)
  def matching = "a" =~ /a/ && spin(60_000)
  def in_fiber = spin(60_000)
  def in_thread = spin(60_000)

  def rescuing
    raise "expected"
  rescue RuntimeError
    spin(60_000)
  end
end

def descend(depth) = depth == 0 ? spin(1_000_000) : descend(depth - 1)
def through_c(depth) = depth == 0 ? spin(1_000_000) : [1].each { through_c(depth - 1) }

# Code that is soon freed, and whose addresses then serve the next.
def reuse(round)
  kind = round.even? ? "even" : "odds"
  name = format("%s_%03d", kind, round % 1000)
  send(:"call_#{kind}", eval("proc { spin(20_000) }", nil, "#{name}.rb"))
  GC.start if round % 8 == 0
end

def call_even(code) = code.call
def call_odds(code) = code.call

# An extension's function calls a method in C, which calls a method in Ruby.
class Item
  def to_s = spin(20_000).to_s
end

def extension = Relay.call([Item.new], :join)

# Its lines lie in each part of the index of a long method.
def long_method
  spin(20_000) # first
  cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time
  cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time
  spin(20_000) # second
  cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time
  cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time; cpu_time
  spin(20_000) # third
end

def play(scene, seconds)
  cart, calls, mixed = Shop::Cart.new, Calls.new, Mixed.new
  deadline, round = cpu_time + seconds, 0
  while cpu_time < deadline
    case scene
    when "split" then cart.split
    when "calls" then calls.run
    when "mixed" then mixed.run
    when "deep" then descend(2000)
    when "too_deep" then descend(3000)
    when "through_c" then through_c(300)
    when "reuse" then reuse(round += 1)
    when "extension" then extension
    when "lines" then long_method
    end
  end
end

require "./relay" if ARGV[0].include?("extension")
$stdout.syswrite("\n")
$stdin.gets
ARGV[0].split(",").each { |scene| play(scene, Float(ARGV[1])) }
$stdout.syswrite("\n")
$stdin.gets
