TURNS = 10_000

def spin(turns)
  x = 0
  x = (x * 31 + turns) & 0xffffff while (turns -= 1) > 0
end

def heavy = spin(3 * TURNS)

def callback(turns) = spin(turns)

def light = [TURNS].each { |turns| callback(turns) }

def main
  (0..).each do |round|
    heavy
    light
    $stdout.syswrite("\n") if round == 5
  end
end

main
