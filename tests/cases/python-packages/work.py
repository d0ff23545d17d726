import sys
import time

import billing.views
import search.views

end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    billing.views.handle()
    search.views.handle()
