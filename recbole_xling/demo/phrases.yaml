# Model-written. A headline is a subject and a predicate of one topic, each as "English | Norwegian".
sport:
  subjects:
    - The football team | Fotballaget
    - The young striker | Den unge spissen
    - The handball club | Håndballklubben
    - The ski champion | Skimesteren
    - The national coach | Landslagstreneren
    - The goalkeeper | Målvakten
    - The hockey captain | Hockeykapteinen
    - The tennis star | Tennisstjernen
  predicates:
    - wins the cup final | vinner cupfinalen
    - loses the opening match | taper åpningskampen
    - dreams of Olympic gold | drømmer om olympisk gull
    - is ready for the championship | er klar for mesterskapet
    - blames the referee | skylder på dommeren
    - gets a new stadium | får nytt stadion
    - celebrates a record season | feirer en rekordsesong
    - withdraws from the tournament | trekker seg fra turneringen
politics:
  subjects:
    - The prime minister | Statsministeren
    - The government | Regjeringen
    - The opposition | Opposisjonen
    - The mayor | Ordføreren
    - The party leader | Partilederen
    - The city council | Bystyret
    - The president | Presidenten
    - The majority in parliament | Flertallet i parlamentet
  predicates:
    - promises a new law | lover en ny lov
    - wants a referendum | ønsker folkeavstemning
    - starts the election campaign | starter valgkampen
    - loses voters in a new poll | mister velgere i ny måling
    - calls the reform "a disaster" | kaller reformen "en katastrofe"
    - rejects the proposal | avviser forslaget
    - seeks a broad coalition | søker en bred koalisjon
    - demands a new debate | krever ny debatt
business:
  subjects:
    - The bank | Banken
    - The oil company | Oljeselskapet
    - The airline | Flyselskapet
    - The shipping group | Rederiet
    - The pension fund | Pensjonsfondet
    - The retail chain | Butikkjeden
    - The factory owner | Fabrikkeieren
    - The insurance giant | Forsikringskjempen
  predicates:
    - doubles its profit | dobler overskuddet
    - falls on the stock exchange | faller på børsen
    - cuts 200 jobs | kutter 200 stillinger
    - fears higher interest rates | frykter høyere renter
    - buys a competitor | kjøper en konkurrent
    - avoids bankruptcy | unngår konkurs
    - pays a record dividend | betaler rekordstort utbytte
    - borrows billions | låner milliarder
weather:
  subjects:
    - The winter storm | Vinterstormen
    - Heavy snow | Kraftig snøfall
    - The cold wave | Kuldebølgen
    - Strong wind | Sterk vind
    - Freezing rain | Underkjølt regn
    - Thick fog | Tett tåke
    - The flood | Flommen
    - The hurricane | Orkanen
  predicates:
    - hits the coast tonight | treffer kysten i natt
    - closes mountain roads | stenger fjellveier
    - is expected this weekend | ventes i helgen
    - stops the ferries | stanser fergene
    - surprises meteorologists | overrasker meteorologene
    - triggers a weather warning | utløser farevarsel
    - moves north | beveger seg nordover
    - leaves the island without power | gjør øya strømløs
health:
  subjects:
    - The hospital | Sykehuset
    - A doctor | En lege
    - The head nurse | Oversykepleieren
    - A medical study | En medisinsk studie
    - The clinic | Klinikken
    - A surgeon | En kirurg
    - The health authority | Helsetilsynet
    - A cancer researcher | En kreftforsker
  predicates:
    - warns about influenza | advarer mot influensa
    - recommends the vaccine | anbefaler vaksinen
    - tests a new medicine | tester en ny medisin
    - gives patients hope | gir pasienter håp
    - links sleep to heart disease | knytter søvn til hjertesykdom
    - finds more diabetes | finner mer diabetes
    - explains back pain | forklarer ryggsmerter
    - doubts the treatment | tviler på behandlingen
crime:
  subjects:
    - The bank robber | Bankraneren
    - The suspect | Den mistenkte
    - The car thief | Biltyven
    - The gang leader | Gjenglederen
    - The smuggler | Smugleren
    - The burglar | Innbruddstyven
    - The fraudster | Svindleren
    - The accused man | Den tiltalte mannen
  predicates:
    - is arrested by police | er pågrepet av politiet
    - gets five years in prison | får fem års fengsel
    - confesses in court | tilstår i retten
    - denies the charges | nekter for anklagene
    - escapes from custody | rømmer fra varetekt
    - appeals the sentence | anker dommen
    - threatens a witness | truer et vitne
    - hid the weapon | gjemte våpenet
culture:
  subjects:
    - The pop singer | Popsangeren
    - The rock band | Rockebandet
    - The orchestra | Orkesteret
    - The actor | Skuespilleren
    - The composer | Komponisten
    - The jazz pianist | Jazzpianisten
    - The choir | Koret
    - The opera star | Operastjernen
  predicates:
    - releases a new album | slipper nytt album
    - opens the festival | åpner festivalen
    - cancels the concert | avlyser konserten
    - receives a music prize | mottar musikkpris
    - returns to the stage | vender tilbake til scenen
    - goes on tour | drar på turné
    - appears in a new film | er med i ny film
    - fills the theatre | fyller teateret
food:
  subjects:
    - The chef | Kokken
    - The restaurant | Restauranten
    - The baker | Bakeren
    - The food blogger | Matbloggeren
    - The corner café | Kafeen på hjørnet
    - The school kitchen | Skolekjøkkenet
    - The cooking class | Matkurset
    - The new bistro | Den nye bistroen
  predicates:
    - shares a soup recipe | deler en suppeoppskrift
    - serves fresh fish | serverer fersk fisk
    - bakes the best bread | baker det beste brødet
    - makes dinner in ten minutes | lager middag på ti minutter
    - swears by butter | sverger til smør
    - tries a vegetarian menu | prøver vegetarmeny
    - reveals the chocolate cake secret | røper hemmeligheten bak sjokoladekaken
    - chooses local cheese | velger lokal ost
