# Leaks orders, and writes three dumps to a folder. For each it prints GC.stat, as it was when the dump began.
#
#     leaking.rb FOLDER [fixed] [buffer] [full] [header]
require "json"
require "objspace"

class Order
  def initialize(number)
    @body = "hunter#{2 * 21} #{number} " * 40
  end
end

class Receipt; end

TRANSCRIPT = String.new(capacity: 1_000_000)

module Shop
  class Ledger
    def initialize = @orders = []
    def record(order) = @orders << order
    def clear = @orders.clear
  end

  LEDGER = Ledger.new
end

def work
  2000.times { |number| Shop::LEDGER.record(Order.new(number)) }
  TRANSCRIPT << "x" * 50_000 if ARGV.include?("buffer")
  Shop::LEDGER.clear if ARGV.include?("fixed")
end

# In a thread of its own, so that no stale pointer to one stays on the stack.
def litter = Thread.new { Array.new(300) { Receipt.new }.size }.join

(1..3).each do |round|
  work
  GC.start
  GC.disable
  litter
  File.open(File.join(ARGV[0], "dump#{round}.json"), "w") do |file|
    if ARGV.include?("header")
      file.puts({ type: "PROCESS", pid: Process.pid, time: 60.0 * round, version: RUBY_VERSION }.to_json)
    end
    stat, after = GC.stat, GC.stat
    GC.stat(stat)
    ObjectSpace.dump_all(output: file, full: ARGV.include?("full"))
    GC.stat(after)
    puts({ before: stat, after: after, page_size: GC::INTERNAL_CONSTANTS[:HEAP_PAGE_SIZE] }.to_json)
  end
  GC.enable
end
